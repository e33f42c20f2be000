/* A source is a numbered list of samples, any region of which can be read. Each kind of storage is
 * one file in this folder, and one source_kind. */
#pragma once

#include <pleat/data.h>

#include "base/names.h"
#include "tensor/region.h"

typedef struct source_kind source_kind;

/* {0} is an empty array. */
typedef struct {
    int64_t count;
    tensor_shape shape; /* the most channels of any sample; 0 for sizes in which samples differ */

    /* Of an array. */
    pleat_pixel_type type; /* U8 or F32 */
    const void *pixels;    /* NCDHW */
    void *owned_pixels;    /* the same, or NULL if they are the caller's */

    name_list files; /* each sample's path, or none */
    const source_kind *kind;
    tensor_shape *shapes;   /* each sample's; NULL if all are alike */
    uint64_t *fingerprints; /* each sample's, if they were taken when it was inspected */
    int64_t divisor;        /* that reading is still to apply; 0 for none */
    /* How TIFF files are read; see tiff_sample.h. */
    pleat_channel_order channel_order;
    bool keeps_alpha, adds_alpha;
} data_source;

/* Values as a source stores them. Integers stand for 0 to 1, and all are to be scaled by `gain`. */
typedef struct {
    const void *values;
    pleat_pixel_type type; /* U8, U16 or F32 */
    float gain;
    tensor_shape shape;
    int64_t channel_stride, strides[SPATIAL_AXES]; /* in values */
    void *owned;                                   /* free it when done; NULL if read in place */
} sample_view;

typedef enum {
    INSPECT_HEADER,
    INSPECT_VALUES /* slower, and finds damage anywhere */
} inspection_depth;

struct source_kind {
    /* Reading gives planes in place, as CDHW. It allocates nothing, and fails only at a region that
     * is not in the sample. */
    bool in_memory;
    /* Samples are scaled to a model's input, even if the model asks for no resizing. */
    bool scaled_to_fit;

    /* These are as the source_ functions below. */
    pleat_status (*read)(const data_source *source, int64_t index, const tensor_region *region,
                         sample_view *view, pleat_error *error);
    pleat_status (*select)(const data_source *from, const bool *keep, data_source *to,
                           pleat_error *error);
    /* From now on, stored values are read as divided by `divisor`, whatever their type. */
    pleat_status (*divide)(data_source *source, int64_t divisor, const char *name,
                           pleat_error *error);
    /* Tells a sample by its content. One in a file must have been inspected for it. */
    uint64_t (*fingerprint)(const data_source *source, int64_t index);
    /* Adds all samples to a hash. Paths count from their character `root_length` on. */
    uint64_t (*hash)(const data_source *source, uint64_t hash, size_t root_length);

    /* Only for samples that are not in memory. The first finds one's shape and, unless that is
     * NULL, its fingerprint. The second asks the system to fetch one, and returns at once. */
    pleat_status (*inspect)(const data_source *source, int64_t index, inspection_depth depth,
                            tensor_shape *shape, uint64_t *fingerprint, pleat_error *error);
    void (*read_ahead)(const data_source *source, int64_t index);
};

extern const source_kind source_array, source_image_files;

static inline const source_kind *kind_of_source(const data_source *source)
{
    return source->kind ? source->kind : &source_array;
}

static inline bool source_is_in_memory(const data_source *source)
{
    return kind_of_source(source)->in_memory;
}

static inline tensor_shape source_sample_shape(const data_source *source, int64_t index)
{
    return source->shapes ? source->shapes[index] : source->shape;
}

/* NULL if the sample has no file of its own. */
static inline const char *source_sample_path(const data_source *source, int64_t index)
{
    return index >= 0 && index < source->files.count ? source->files.items[index] : NULL;
}

/* Reads a region of a sample, or with NULL all of it. Threads may call this at once. */
static inline pleat_status source_read(const data_source *source, int64_t index,
                                       const tensor_region *region, sample_view *view,
                                       pleat_error *error)
{
    return kind_of_source(source)->read(source, index, region, view, error);
}

/* Gives `to` the samples that `keep` marks. It is `from` itself, or else starts as {0}, and must
 * then be cleared even on failure. */
pleat_status source_select(const data_source *from, const bool *keep, data_source *to,
                           pleat_error *error);
void source_clear(data_source *source);

/* Copies the marked ones of `count` items to the start of `to`, which may be `from`. */
void copy_marked(const void *from, const bool *keep, int64_t count, int64_t item_bytes, void *to);
int64_t count_marked(const bool *keep, int64_t count);

static inline int64_t pixel_bytes(pleat_pixel_type type)
{
    return type == PLEAT_PIXEL_U8 ? 1 : type == PLEAT_PIXEL_U16 ? 2 : (int64_t)sizeof(float);
}

/* Value `at` of some of this type. An integer is not scaled. */
static inline float stored_value(const void *values, pleat_pixel_type type, int64_t at)
{
    return type == PLEAT_PIXEL_U8    ? (float)((const uint8_t *)values)[at]
           : type == PLEAT_PIXEL_U16 ? (float)((const uint16_t *)values)[at]
                                     : ((const float *)values)[at];
}

/* For a kind's read: narrows the view of a whole sample to `region`, if that is not NULL. Frees the
 * view on failure. */
pleat_status view_narrow(const data_source *source, int64_t index, const tensor_region *region,
                         sample_view *view, pleat_error *error);

/* Adds the way out to the failure of a sample's file, unless memory was the cause. */
pleat_status advise_on_bad_file(pleat_status status, pleat_error *error);
