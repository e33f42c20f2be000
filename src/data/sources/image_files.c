/* A source of PNG and JPEG files, one for each sample. Each read decodes the whole file. */
#include "base/memory.h"
#include "data/sources/content_hash.h"
#include "data/sources/source.h"
#include "formats/image.h"

static pleat_status decode_file(const data_source *source, int64_t index,
                                const tensor_region *region, sample_view *view, pleat_error *error)
{
    decoded_image image;
    TRY(advise_on_bad_file(image_decode(source->files.items[index], &image, error), error));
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
    const char *path = source->files.items[index];
    decoded_image image = {0};
    TRY(depth == INSPECT_VALUES ? image_decode(path, &image, error)
                                : image_probe(path, &image.shape, error));
    free(image.pixels);
    *shape = image.shape;
    return fingerprint ? fingerprint_file(path, fingerprint, error) : PLEAT_OK;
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
