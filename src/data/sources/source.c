#include "data/sources/source.h"

#include <inttypes.h>

#include "base/memory.h"

void source_clear(data_source *source)
{
    free(source->owned_pixels);
    free(source->shapes);
    free(source->fingerprints);
    names_free(&source->files);
    *source = (data_source){0};
}

int64_t count_marked(const bool *keep, int64_t count)
{
    int64_t marked = 0;
    for (int64_t i = 0; i < count; i++)
        marked += keep[i];
    return marked;
}

void copy_marked(const void *from, const bool *keep, int64_t count, int64_t item_bytes, void *to)
{
    for (int64_t i = 0, kept = 0; i < count; i++)
        if (keep[i])
            memmove((char *)to + kept++ * item_bytes, (const char *)from + i * item_bytes,
                    (size_t)item_bytes);
}

pleat_status source_select(const data_source *from, const bool *keep, data_source *to,
                           pleat_error *error)
{
    const int64_t kept = count_marked(keep, from->count);
    if (to != from) {
        *to = (data_source){.shape = from->shape,
                            .type = from->type,
                            .kind = from->kind,
                            .shapes = from->shapes ? memory_zeroed(kept, sizeof *to->shapes) : NULL,
                            .fingerprints =
                                from->fingerprints ? memory_zeroed(kept, sizeof(uint64_t)) : NULL,
                            .divisor = from->divisor,
                            .channel_order = from->channel_order,
                            .keeps_alpha = from->keeps_alpha};
        if ((from->shapes && !to->shapes) || (from->fingerprints && !to->fingerprints))
            return FAIL_MEMORY(error, kept * (int64_t)sizeof *to->shapes, "a list of samples");
    }
    TRY(kind_of_source(from)->select(from, keep, to, error));
    if (from->shapes)
        copy_marked(from->shapes, keep, from->count, sizeof *to->shapes, to->shapes);
    if (from->fingerprints)
        copy_marked(from->fingerprints, keep, from->count, sizeof(uint64_t), to->fingerprints);
    to->count = kept;
    return PLEAT_OK;
}

static bool is_part_of(range part, int64_t size)
{
    return part.first >= 0 && part.first < part.end && part.end <= size;
}

pleat_status view_narrow(const data_source *source, int64_t index, const tensor_region *region,
                         sample_view *view, pleat_error *error)
{
    if (!region)
        return PLEAT_OK;
    bool inside = is_part_of(region->channels, view->shape.c);
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        inside = inside && is_part_of(region->axes[axis], view->shape.size[axis]);
    if (!inside) {
        free(view->owned);
        view->owned = NULL;
        const char *path = source_sample_path(source, index);
        if (path && !same_shape(view->shape, source_sample_shape(source, index)))
            return FAIL(error, PLEAT_ERROR_DATA,
                        "%s: its size has changed since the data set was opened; run again", path);
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "sample %" PRId64 " is %s, and the region to read is empty or not inside it",
                    index, format_shape(view->shape).chars);
    }
    int64_t first = region->channels.first * view->channel_stride;
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        first += region->axes[axis].first * view->strides[axis];
    view->values = (const char *)view->values + first * pixel_bytes(view->type);
    view->shape = region_shape(*region);
    return PLEAT_OK;
}

pleat_status advise_on_bad_file(pleat_status status, pleat_error *error)
{
    if (error && status != PLEAT_OK && status != PLEAT_ERROR_MEMORY) {
        const pleat_error cause = *error;
        error_set(error, status, "%s; remove it, or pass --skip-bad-files", cause.message);
    }
    return status;
}
