#include "data/cases/scan_list.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/memory.h"
#include "data/cases/dataset_json.h"
#include "data/layouts/layout.h"
#include "formats/scan.h"

enum { CHANNEL_DIGITS = 4 };

static bool passes_for_scan(const char *path)
{
    const char *ending = strrchr(path_last(path), '.');
    /* GDAL keeps overviews and masks in TIFFs beside a scene. */
    if (ending && is_among(ending, ".ovr .msk .img"))
        return false;
    return scan_ending_length(path) > 0 ||
           (ending && is_among(ending, ".nrrd .nhdr .mha .mhd .mgz .npz .h5")) ||
           passes_for_image(path);
}

pleat_status find_scan_files(const char *folder, int64_t most, name_list *files, pleat_error *error)
{
    return directory_find(folder, passes_for_scan, most, files, error);
}

slice without_ending(const char *path)
{
    const char *dot = strrchr(path_last(path), '.');
    const int64_t known = scan_ending_length(path), length = (int64_t)strlen(path);
    return (slice){path, known > 0 || !dot ? length - known : dot - path};
}

/* -1 if it has none. */
static int channel_number(const char *path)
{
    const slice stem = without_ending(path);
    if (stem.length <= CHANNEL_DIGITS)
        return -1;
    const char *digits = stem.start + stem.length - CHANNEL_DIGITS;
    return digits[-1] == '_' && strspn(digits, "0123456789") == CHANNEL_DIGITS
               ? (int)strtol(digits, NULL, 10)
               : -1;
}

slice without_channel(const char *path)
{
    slice stem = without_ending(path);
    stem.length -= channel_number(path) >= 0 ? CHANNEL_DIGITS + 1 : 0;
    return stem;
}

static int compare_scans(const char *left, const char *right)
{
    const slice a = without_channel(left), b = without_channel(right);
    const int order = memcmp(a.start, b.start, (size_t)min64(a.length, b.length));
    return order ? order : (a.length > b.length) - (a.length < b.length);
}

static int by_scan_then_name(const void *left, const void *right)
{
    const char *a = *(char *const *)left, *b = *(char *const *)right;
    const int order = compare_scans(a, b);
    return order ? order : strcmp(a, b);
}

void order_scan_files(name_list *files)
{
    if (files->count < 2)
        return;
    qsort(files->items, (size_t)files->count, sizeof *files->items, by_scan_then_name);
    int64_t kept = 1;
    for (int64_t i = 1; i < files->count; i++) {
        if (is_gzipped_copy(files->items[i], files->items[kept - 1]))
            free(files->items[i]);
        else
            files->items[kept++] = files->items[i];
    }
    files->count = kept;
}

int64_t count_channel_files(const name_list *files, int64_t first)
{
    int64_t end = first;
    while (end < files->count && channel_number(files->items[end]) >= 0 &&
           compare_scans(files->items[first], files->items[end]) == 0)
        end++;
    return end - first;
}

/* Of another channel of the same scan. */
static path_text channel_path(const char *path, int64_t channel)
{
    const slice name = without_channel(path);
    path_text other;
    snprintf(other.chars, sizeof other.chars, "%.*s_%04" PRId64 "%s", (int)name.length, path,
             channel, path + without_ending(path).length);
    return other;
}

pleat_status check_channel_files(char *const *files, int64_t count, pleat_error *error)
{
    for (int64_t i = 0; i < count; i++) {
        if (channel_number(files[i]) < i)
            return FAIL(error, PLEAT_ERROR_DATA, "%s: %s is the same channel", files[i - 1],
                        path_last(files[i]));
        if (channel_number(files[i]) > i)
            return FAIL(error, PLEAT_ERROR_DATA,
                        "%s: the file of an earlier channel, %s, is missing", files[i],
                        path_last(channel_path(files[i], i).chars));
    }
    return PLEAT_OK;
}

/* Sets *fellows, which counts the numbered files like this one, to 1 unless it needs the others to
 * make up `channels`. */
static pleat_status keep_if_needed(const char *path, int64_t channels, int64_t *fellows,
                                   pleat_error *error)
{
    scan image = {0};
    const bool may_need = *fellows > 1 && channels > 1;
    const pleat_status status =
        may_need ? scan_open(path, &(scan_options){.expected.c = channels}, &image, error)
                 : PLEAT_OK;
    if (!may_need || status != PLEAT_OK || image.shape.c >= channels ||
        (*fellows != channels && scan_adapt_channels(&image, channels)))
        *fellows = 1;
    scan_close(&image);
    /* Whoever reads a bad file reports it. */
    return status == PLEAT_ERROR_MEMORY ? status : PLEAT_OK;
}

static pleat_status add_scan(char *const *files, int64_t count, slice name, scan_list *scans,
                             pleat_error *error)
{
    listed_scan *item = &scans->items[scans->count++];
    for (int64_t i = 0; i < count; i++)
        TRY(names_add(&item->files, files[i], error));
    item->name = strndup(name.start, (size_t)name.length);
    return item->name ? PLEAT_OK : FAIL_MEMORY(error, name.length, "a name");
}

static bool is_nnunet_folder(const char *folder)
{
    const char *name = path_last(folder);
    if (!is_among(name, "imagestr imagests"))
        return false;
    path_text json;
    snprintf(json.chars, sizeof json.chars, "%.*sdataset.json", (int)(name - folder), folder);
    dataset_json declared = {0};
    dataset_json_read(json.chars, &declared, NULL);
    const bool is_nnunets = declared.is_nnunets;
    dataset_json_free(&declared);
    return is_nnunets;
}

/* The last folder that was looked at. */
typedef struct {
    path_text path;
    bool is_nnunets;
} known_folder;

/* In nnU-Net's layout, a scan of one file is NAME_0000 too, and its mask is NAME. */
static bool is_only_channel(const char *path, known_folder *last)
{
    if (channel_number(path) != 0 || access(channel_path(path, 1).chars, F_OK) == 0)
        return false;
    path_text folder = {"."};
    if (path_last(path) > path)
        snprintf(folder.chars, sizeof folder.chars, "%.*s", (int)(path_last(path) - path - 1),
                 path);
    char whole[PATH_MAX];
    if (strcmp(folder.chars, last->path.chars) != 0)
        *last =
            (known_folder){folder, is_nnunet_folder(folder.chars) ||
                                       (realpath(folder.chars, whole) && is_nnunet_folder(whole))};
    return last->is_nnunets;
}

/* Names start at character `root` of a path. */
static pleat_status group_files(const name_list *files, size_t root, int64_t channels,
                                scan_list *scans, pleat_error *error)
{
    if (!(scans->items = memory_zeroed(files->count, sizeof *scans->items)))
        return FAIL_MEMORY(error, files->count * (int64_t)sizeof *scans->items, "a list of scans");
    known_folder folder = {.is_nnunets = false};
    for (int64_t i = 0, count; i < files->count; i += count) {
        char *const *first = files->items + i;
        count = count_channel_files(files, i);
        int64_t together = count;
        TRY(keep_if_needed(*first, channels, &together, error));
        if (together > 1 || (count == 1 && is_only_channel(*first, &folder))) {
            TRY(check_channel_files(first, count, error));
            TRY(add_scan(first, count, without_channel(*first + root), scans, error));
            continue;
        }
        count = max64(count, 1);
        for (int64_t k = 0; k < count; k++)
            TRY(add_scan(first + k, 1, without_ending(first[k] + root), scans, error));
    }
    return PLEAT_OK;
}

static pleat_status list_lone_scan(const char *path, int64_t channels, name_list *files,
                                   pleat_error *error)
{
    int64_t fellows = 0;
    while (channel_number(path) >= 0 && fellows <= channels &&
           access(channel_path(path, fellows).chars, F_OK) == 0)
        fellows++;
    TRY(keep_if_needed(path, channels, &fellows, error));
    if (fellows < 2 || fellows <= channel_number(path))
        return names_add(files, path, error);
    for (int64_t i = 0; i < fellows; i++)
        TRY(names_add(files, channel_path(path, i).chars, error));
    return PLEAT_OK;
}

pleat_status list_scans(const char *path, int64_t channels, scan_list *scans, pleat_error *error)
{
    const bool has_many = is_folder(path);
    name_list files = {0};
    pleat_status status = has_many ? find_scan_files(path, INT64_MAX, &files, error)
                                   : list_lone_scan(path, channels, &files, error);
    if (status == PLEAT_OK && files.count == 0)
        status =
            FAIL(error, PLEAT_ERROR_DATA,
                 "%s: no scans here; expected NIfTI, TIFF, PNG, JPEG, BMP, GIF, WebP or .npy files",
                 path);
    order_scan_files(&files);
    const size_t root =
        has_many ? strlen(path_join(path, "").chars) : (size_t)(path_last(path) - path);
    if (status == PLEAT_OK)
        status = group_files(&files, root, channels, scans, error);
    names_free(&files);
    return status;
}

void scan_list_free(scan_list *scans)
{
    for (int64_t i = 0; i < scans->count; i++) {
        names_free(&scans->items[i].files);
        free(scans->items[i].name);
    }
    free(scans->items);
    *scans = (scan_list){0};
}
