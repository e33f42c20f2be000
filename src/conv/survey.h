/* How large a tensor's values are, a stretch of pixels at a time. An algorithm surveys each stretch
 * while it has that in cache anyway, which spares the guard a sweep through memory. */
#pragma once

#include <stdatomic.h>

#include "conv/types.h"

typedef struct tensor_survey {
    value_type type;
    tensor_layout layout; /* NHWC or NCHW */
    const void *values;
    int64_t images, image_pixels, channels;
    bool by_channel;
    int64_t spacing;     /* of the pixels along a row that share a tile */
    int64_t first_image; /* that the algorithm counts as its first */

    /* survey_start fills in the rest. */
    const tensor_kernels *kernels;
    int64_t pixels;
    int64_t stretch, stretches; /* pixels in each, and their count */
    /* For each stretch: by channel, the sum of the squares of each; otherwise the greatest mean,
     * over a few neighbouring pixels, of a pixel's sum of squares. A NaN or an overflow shows in
     * both. */
    float *squares;
    bool *done;
} tensor_survey;

/* Floats of memory that the survey of so many pixels, or of any fewer, needs. */
int64_t survey_floats(int64_t pixels, int64_t channels, bool by_channel);

void survey_start(const cpu_team *cpu, tensor_survey *survey, float *memory);

/* Tells that parts [first, end) have just been read, where an image has `image_parts`, in the order
 * of its pixels. Each may be told only once. Does nothing if `survey` is NULL. */
void survey_parts(const tensor_survey *survey, range parts, int64_t image_parts);

/* Surveys what no one has told of. */
void survey_finish(const cpu_team *cpu, const tensor_survey *survey);

/* The greatest of some stretches' means, or a NaN if one is. Not for a survey by channel. */
float survey_peak(const tensor_survey *survey, range stretches);

/* Of a finished survey: whether no square overflows or is a NaN, and whether all values are 0. */
bool survey_is_finite(const tensor_survey *survey);
bool survey_is_blank(const cpu_team *cpu, const tensor_survey *survey);

/* Of the filters, only the largest weight is surveyed. */
typedef struct filter_survey {
    const struct peak_kernels *kernels;
    const float *w;
    int64_t size;
    atomic_uint_least32_t peak_bits;
    atomic_int_least64_t told; /* weights */
} filter_survey;

void filter_survey_start(const conv_plan *plan, const float *w, filter_survey *survey);

/* Tells of `rows` runs of `cols` weights that are about to be read, or just were. An algorithm that
 * tells of any weight twice must tell of all. */
void survey_filters(const conv_plan *plan, const float *first, int64_t rows, int64_t cols,
                    int64_t row_stride);

/* The largest |weight|, or a NaN if there is one. It reads them unless all were told of. */
float filter_survey_finish(const cpu_team *cpu, filter_survey *survey);
