#include "formats/npz.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <zip.h>

#include "base/memory.h"

/* The file is opened here, because zip_open leaves it open if it then runs out of memory. */
static pleat_status open_archive(const char *path, zip_t **archive, pleat_error *error)
{
    FILE *file = fopen(path, "rbe");
    if (!file)
        return FAIL_ERRNO(error, errno, "open", path);
    zip_error_t problem;
    zip_error_init(&problem);
    errno = 0;
    zip_source_t *source = zip_source_filep_create(file, 0, -1, &problem);
    *archive = source ? zip_open_from_source(source, ZIP_RDONLY, &problem) : NULL;
    const int code = errno, zip_code = zip_error_code_zip(&problem);
    zip_error_fini(&problem);
    if (*archive)
        return PLEAT_OK;
    if (source)
        zip_source_free(source);
    else
        fclose(file);
    if (code == ENOMEM || zip_code == ZIP_ER_READ)
        return FAIL_ERRNO(error, code, "read", path);
    return FAIL(error, PLEAT_ERROR_DATA,
                "%s: truncated or damaged zip archive; fetch the file again", path);
}

static bool is_array_name(const char *name)
{
    const char *ending = name ? strrchr(name, '.') : NULL;
    return ending && strcmp(ending, ".npy") == 0 && !strstr(name, "__MACOSX/");
}

pleat_status npz_list(const char *path, name_list *members, pleat_error *error)
{
    zip_t *archive;
    TRY(open_archive(path, &archive, error));
    pleat_status status = PLEAT_OK;
    const int64_t count = zip_get_num_entries(archive, 0);
    for (int64_t i = 0; i < count && status == PLEAT_OK; i++) {
        const char *name = zip_get_name(archive, (zip_uint64_t)i, 0);
        if (is_array_name(name))
            status = names_add(members, name, error);
    }
    zip_discard(archive);
    names_sort(members);
    if (status == PLEAT_OK && members->count == 0)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: a zip archive with no .npy arrays; unpack it, and give the folder", path);
    return status;
}

pleat_status npz_load(const char *path, const char *member, bool keep_bytes, file_array *array,
                      pleat_error *error)
{
    *array = (file_array){0};
    zip_t *archive;
    TRY(open_archive(path, &archive, error));
    const member_name name = npz_name(path, member);
    reader in;
    errno = 0;
    pleat_status status = reader_open_member(archive, member, name.chars, &in, error);
    if (status == PLEAT_OK)
        status = array_read(&in, keep_bytes, array, error);
    status = unless_out_of_memory(status, name.chars, error);
    reader_close(&in);
    zip_discard(archive);
    return status;
}

/* The header and the values must last until the archive is closed. */
static pleat_status add_member(zip_t *archive, const char *path, const char *name,
                               const pleat_tensor *tensor, npy_header *header, pleat_error *error)
{
    file_part parts[2];
    TRY(npy_parts(path, tensor, header, parts, error));
    const zip_buffer_fragment_t fragments[] = {{(zip_uint8_t *)parts[0].bytes, parts[0].size},
                                               {(zip_uint8_t *)parts[1].bytes, parts[1].size}};
    member_name member;
    snprintf(member.chars, sizeof member.chars, "%s.npy", name);
    zip_source_t *source = zip_source_buffer_fragment(archive, fragments, 2, 0);
    const int64_t index = source ? zip_file_add(archive, member.chars, source, 0) : -1;
    if (index < 0)
        zip_source_free(source);
    return index >= 0 && zip_set_file_compression(archive, (uint64_t)index, ZIP_CM_STORE, 0) == 0
               ? PLEAT_OK
               : FAIL(error, PLEAT_ERROR_IO, "%s: cannot add %s: %s", path, member.chars,
                      zip_strerror(archive));
}

/* A failed write shows when the stream is closed. */
static pleat_status copy_archive(void *memory, FILE *file, pleat_error *error)
{
    char block[16 * KIB];
    int64_t size = zip_source_open(memory);
    while (size >= 0 && (size = zip_source_read(memory, block, sizeof block)) > 0)
        fwrite(block, 1, (size_t)size, file);
    zip_source_close(memory);
    return size == 0 ? PLEAT_OK : FAIL_MEMORY(error, sizeof block, "an archive");
}

/* libzip would write the file in its own way, so the archive is made in memory. */
pleat_status npz_save(const char *path, const char *const *names, const pleat_tensor *tensors,
                      int64_t count, pleat_error *error)
{
    npy_header *headers = memory_zeroed(count, sizeof *headers);
    zip_source_t *memory = headers ? zip_source_buffer_create(NULL, 0, 0, NULL) : NULL;
    zip_t *archive = memory ? zip_open_from_source(memory, ZIP_TRUNCATE, NULL) : NULL;
    pleat_status status = archive ? PLEAT_OK : FAIL_MEMORY(error, KIB, path);
    if (archive)
        zip_source_keep(memory);
    for (int64_t i = 0; i < count && status == PLEAT_OK; i++)
        status = add_member(archive, path, names[i], &tensors[i], &headers[i], error);
    if (status == PLEAT_OK && zip_close(archive) != 0)
        status = FAIL(error, PLEAT_ERROR_IO, "%s: %s", path, zip_strerror(archive));
    if (status == PLEAT_OK)
        status = save_stream(path, copy_archive, memory, error);
    else if (archive)
        zip_discard(archive);
    zip_source_free(memory);
    free(headers);
    return status;
}

member_name npz_name(const char *path, const char *member)
{
    member_name name;
    if (path)
        snprintf(name.chars, sizeof name.chars, "%s[%s]", path, member);
    else
        snprintf(name.chars, sizeof name.chars, "%s", member);
    return name;
}
