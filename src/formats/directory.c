#include "formats/directory.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "base/memory.h"
#include "formats/image.h"

#define CLUTTER \
    "Thumbs.db ehthumbs.db desktop.ini __MACOSX __pycache__ @eaDir $RECYCLE.BIN lost+found"
/* Most of these pleat cannot decode, and it says so rather than pass them over. */
#define IMAGE_ENDINGS                                                                              \
    ".jpg .jpeg .jpe .jfif .png .bmp .gif .tif .tiff .webp .heic .heif .avif .jxl .jp2 .j2k .ppm " \
    ".pgm .pbm .pnm .pam .pfm .tga .pcx .psd .exr .dds .qoi .svg .dng .cr2 .cr3 .nef .arw .orf "   \
    ".raf .rw2 .dcm .dicom .nii .fits .fit"

path_text path_join(const char *folder, const char *name)
{
    path_text path;
    const bool has_slash = !folder[0] || folder[strlen(folder) - 1] == '/';
    snprintf(path.chars, sizeof path.chars, "%s%s%s", folder, has_slash ? "" : "/", name);
    return path;
}

const char *path_last(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool is_listed(slice text, const char *words)
{
    for (const char *choice = words, *end = words; *end; choice = end + 1) {
        for (end = choice; *end && *end != ' ';)
            end++;
        if (end - choice == text.length &&
            strncasecmp(choice, text.start, (size_t)text.length) == 0)
            return true;
    }
    return false;
}

bool is_among(const char *text, const char *words)
{
    return is_listed(slice_of(text), words);
}

bool has_word(const char *name, const char *words)
{
    for (slice rest = slice_of(name); rest.start;)
        if (is_listed(slice_cut(&rest, "-_. :#/"), words))
            return true;
    return false;
}

/* Whether `link` leads to the folder `path`, or to one above it. */
static bool leads_up(const char *link, const char *path)
{
    char target[PATH_MAX], here[PATH_MAX];
    if (!realpath(link, target) || !realpath(path, here))
        return false;
    const size_t length = strlen(target);
    return strncmp(here, target, length) == 0 &&
           (length == 1 || here[length] == '/' || here[length] == '\0');
}

static pleat_status add_entry(const char *folder, const char *name, int type, directory *entries,
                              pleat_error *error)
{
    const path_text path = path_join(folder, name);
    if (type == DT_DIR)
        return names_add(&entries->folders, path.chars, error);
    struct stat target;
    if (type == DT_REG || stat(path.chars, &target) != 0 || S_ISREG(target.st_mode))
        return names_add(&entries->files, path.chars, error);
    if (S_ISDIR(target.st_mode) && !leads_up(path.chars, folder))
        return names_add(&entries->folders, path.chars, error);
    return PLEAT_OK;
}

/* A folder's entries in one block: for each, its d_type in a byte, and its terminated name. */
typedef struct {
    char *bytes;
    size_t size;
    int64_t count;
} packed_entries;

static pleat_status pack_entries(DIR *folder, const char *path, packed_entries *packed,
                                 pleat_error *error)
{
    FILE *out = open_memstream(&packed->bytes, &packed->size);
    bool has_room = out != NULL;
    int failure = 0;
    while (has_room) {
        errno = 0;
        const struct dirent *entry = readdir(folder);
        if (!entry) {
            failure = errno;
            break;
        }
        if (entry->d_name[0] == '.' || is_among(entry->d_name, CLUTTER))
            continue;
        has_room = fputc(entry->d_type, out) != EOF &&
                   fwrite(entry->d_name, strlen(entry->d_name) + 1, 1, out) == 1;
        packed->count++;
    }
    if (!out || fclose(out) != 0 || !has_room || !packed->bytes)
        return FAIL_MEMORY(error, packed->size + NAME_MAX, path);
    return failure ? FAIL_ERRNO(error, failure, "read the folder", path) : PLEAT_OK;
}

/* Paths are allocated after the sort, so that they lie in memory in their order. Otherwise every
 * pass over a million of them would miss the cache a million times. */
static pleat_status add_in_order(const char *folder, const packed_entries *packed,
                                 directory *entries, pleat_error *error)
{
    name_list borrowed = {.items = memory_zeroed(packed->count + 1, sizeof(char *))};
    if (!borrowed.items)
        return FAIL_MEMORY(error, packed->count * (int64_t)sizeof(char *), folder);
    for (char *at = packed->bytes; borrowed.count < packed->count; at += strlen(at) + 1)
        borrowed.items[borrowed.count++] = ++at;
    names_sort(&borrowed);
    pleat_status status = PLEAT_OK;
    for (int64_t i = 0; i < borrowed.count && status == PLEAT_OK; i++)
        status = add_entry(folder, borrowed.items[i], borrowed.items[i][-1], entries, error);
    free(borrowed.items);
    return status;
}

pleat_status directory_list(const char *path, directory *entries, pleat_error *error)
{
    DIR *folder = opendir(path);
    if (!folder)
        return FAIL_ERRNO(error, errno, "open the folder", path);
    packed_entries packed = {0};
    pleat_status status = pack_entries(folder, path, &packed, error);
    closedir(folder);
    if (status == PLEAT_OK)
        status = add_in_order(path, &packed, entries, error);
    free(packed.bytes);
    return status;
}

void directory_free(directory *entries)
{
    names_free(&entries->files);
    names_free(&entries->folders);
}

slice without_image_ending(slice name)
{
    enum { LONGEST_ENDING = 6 };
    for (int64_t at = name.length - 2; at >= 0 && at >= name.length - LONGEST_ENDING; at--)
        if (name.start[at] == '.')
            return is_listed((slice){name.start + at, name.length - at}, IMAGE_ENDINGS)
                       ? (slice){name.start, at}
                       : name;
    return name;
}

bool passes_for_image(const char *path)
{
    const slice name = slice_of(path_last(path));
    return without_image_ending(name).length < name.length || is_image_file(path);
}

/* The folders through which a walk came, since links may form a ring. */
typedef struct trail {
    const struct trail *back;
    struct stat folder;
} trail;

static pleat_status walk(const char *path, const trail *back, bool (*counts)(const char *path),
                         int64_t most, name_list *images, pleat_error *error)
{
    trail here = {.back = back};
    if (stat(path, &here.folder) != 0)
        return FAIL_ERRNO(error, errno, "open the folder", path);
    for (; back; back = back->back)
        if (back->folder.st_dev == here.folder.st_dev && back->folder.st_ino == here.folder.st_ino)
            return PLEAT_OK;
    directory in = {0};
    pleat_status status = directory_list(path, &in, error);
    /* Each name is freed as it is copied, so that a large folder is never held twice. */
    for (int64_t i = 0; i < in.files.count && images->count < most && status == PLEAT_OK; i++) {
        if (counts(in.files.items[i]))
            status = names_add(images, in.files.items[i], error);
        free(in.files.items[i]);
        in.files.items[i] = NULL;
    }
    for (int64_t i = 0; i < in.folders.count && images->count < most && status == PLEAT_OK; i++)
        status = walk(in.folders.items[i], &here, counts, most, images, error);
    directory_free(&in);
    return status;
}

pleat_status directory_find(const char *path, bool (*counts)(const char *path), int64_t most,
                            name_list *files, pleat_error *error)
{
    const int64_t first = files->count;
    TRY(walk(path, NULL, counts, most, files, error));
    if (files->count > first)
        names_sort(&(name_list){.items = files->items + first, .count = files->count - first});
    return PLEAT_OK;
}

pleat_status directory_find_images(const char *path, int64_t most, name_list *images,
                                   pleat_error *error)
{
    return directory_find(path, passes_for_image, most, images, error);
}
