#include "formats/npz.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <zip.h>

#include "base/arith.h"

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

member_name npz_name(const char *path, const char *member)
{
    member_name name;
    if (path)
        snprintf(name.chars, sizeof name.chars, "%s[%s]", path, member);
    else
        snprintf(name.chars, sizeof name.chars, "%s", member);
    return name;
}
