/* A source of image files, one for each sample. Each read decodes the whole file. */
#include "base/memory.h"
#include "data/sources/content_hash.h"
#include "data/sources/tiff_sample.h"
#include "formats/image.h"

static pleat_status read_open(const data_source *source, const opened_file *file, bool header_only,
                              sample_view *view, pleat_error *error)
{
    if (signature_of_opened(file).kind == CONTENT_TIFF)
        return tiff_sample_read(source, file->path, header_only, view, error);
    decoded_image image;
    TRY(image_read_open(file, header_only, false, &image, NULL, error));
    const tensor_shape shape = image.shape;
    const bool bytes = image.value_bytes == 1;
    const float white = bytes ? UINT8_MAX : UINT16_MAX;
    *view = (sample_view){.values = image.pixels,
                          .type = bytes ? PLEAT_PIXEL_U8 : PLEAT_PIXEL_U16,
                          .gain = source->divisor ? white / (float)source->divisor : 1,
                          .shape = shape,
                          .channel_stride = 1,
                          .strides = {shape_values(shape), shape.w * shape.c, shape.c},
                          .owned = image.pixels};
    return PLEAT_OK;
}

/* `fingerprint` may be NULL. */
static pleat_status read_file(const data_source *source, int64_t index, bool header_only,
                              sample_view *view, uint64_t *fingerprint, pleat_error *error)
{
    *view = (sample_view){0};
    opened_file file;
    TRY(opened_file_open(source->files.items[index], &file, error));
    const pleat_status status = read_open(source, &file, header_only, view, error);
    if (status == PLEAT_OK && fingerprint)
        *fingerprint = fingerprint_opened(&file);
    opened_file_close(&file);
    return status;
}

static pleat_status decode_file(const data_source *source, int64_t index,
                                const tensor_region *region, sample_view *view, pleat_error *error)
{
    TRY(advise_on_bad_file(read_file(source, index, false, view, NULL, error), error));
    if (source->adds_alpha && view->shape.c != source->shape.c + 1) {
        free(view->owned);
        view->owned = NULL;
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: has no band of alpha, which the model takes as its last channel; give all "
                    "the images the same bands",
                    source->files.items[index]);
    }
    return view_narrow(source, index, region, view, error);
}

static pleat_status select_files(const data_source *from, const bool *keep, data_source *to,
                                 pleat_error *error)
{
    if (to != from) {
        for (int64_t i = 0; i < from->count; i++)
            if (keep[i])
                TRY(names_add(&to->files, from->files.items[i], error));
        return PLEAT_OK;
    }
    for (int64_t i = 0; i < to->count; i++)
        if (!keep[i])
            free(to->files.items[i]);
    copy_marked(to->files.items, keep, to->count, sizeof(char *), to->files.items);
    to->files.count = count_marked(keep, to->count);
    return PLEAT_OK;
}

static pleat_status note_divisor(data_source *source, int64_t divisor, const char *name,
                                 pleat_error *error)
{
    source->divisor = divisor;
    return PLEAT_OK;
}

static uint64_t noted_fingerprint(const data_source *source, int64_t index)
{
    return source->fingerprints[index];
}

static uint64_t hash_paths(const data_source *source, uint64_t hash, size_t root_length)
{
    for (int64_t i = 0; i < source->count; i++) {
        const char *name = source->files.items[i] + root_length;
        hash = hash_content(hash, name, strlen(name));
    }
    return hash;
}

static pleat_status inspect_file(const data_source *source, int64_t index, inspection_depth depth,
                                 tensor_shape *shape, uint64_t *fingerprint, pleat_error *error)
{
    sample_view view;
    const pleat_status status =
        read_file(source, index, depth == INSPECT_HEADER, &view, fingerprint, error);
    free(view.owned);
    *shape = view.shape;
    return status;
}

static void fetch_file(const data_source *source, int64_t index)
{
    image_read_ahead(source->files.items[index]);
}

const source_kind source_image_files = {
    .scaled_to_fit = true,
    .read = decode_file,
    .select = select_files,
    .divide = note_divisor,
    .fingerprint = noted_fingerprint,
    .hash = hash_paths,
    .inspect = inspect_file,
    .read_ahead = fetch_file,
};
