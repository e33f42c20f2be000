/* How large a tensor's values are, a stretch of pixels at a time. An algorithm surveys each stretch
 * while it has that in cache anyway, which spares the guard a sweep through memory. */
#pragma once

#include "backend/context.h"

typedef struct tensor_survey {
    const tensor_kernels *kernels;
    value_type type;
    const void *values; /* NHWC */
    int64_t images, pixels, channels;
    int64_t first_image; /* that the algorithm counts as its first */
    bool by_channel;
    int64_t stretch, stretches; /* pixels in each, and their count */
    /* For each stretch: by channel, the sum of the squares of each; otherwise the greatest mean,
     * over a few neighbouring pixels, of a pixel's sum of squares. A NaN or an overflow shows in
     * both. */
    float *squares;
    bool *done;
} tensor_survey;

/* Floats of memory that the survey of so many pixels, or of any fewer, needs. */
int64_t survey_floats(int64_t pixels, int64_t channels, bool by_channel);

/* Begins the survey of `images` images. */
tensor_survey survey_start(const cpu_team *cpu, value_type type, const void *values, int64_t images,
                           int64_t image_pixels, int64_t channels, bool by_channel, float *memory);

/* Tells that parts [first, end) have just been read, where an image has `image_parts`, in the order
 * of its pixels. Each may be told only once. Does nothing if `survey` is NULL. */
void survey_parts(const tensor_survey *survey, range parts, int64_t image_parts);

/* Surveys what no one has told of. */
void survey_finish(const cpu_team *cpu, const tensor_survey *survey);
