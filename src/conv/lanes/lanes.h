/* Convolution with 16 images in the vector lanes, for layers with few channels. A block of images
 * is [channel][row][column][16], so a row of pixels is one contiguous operand of a matmul, and the
 * filters are the other. This part finds the blocks, transposing them from NHWC if need be; a
 * method does the arithmetic. */
#pragma once

#include "conv/algorithm.h"

/* One block of x or y. Its planes may have a border of zeros around the real pixels. */
typedef struct {
    tensor_side side;
    int64_t top, left;
    int64_t rows;       /* with the border */
    int64_t row, plane; /* strides */
    bool padded;
    bool in_place; /* the caller's memory already has this form */
} block_shape;

block_shape x_block(const conv_task *task);
block_shape y_block(const conv_task *task);

/* One block's work. */
typedef struct {
    const conv_plan *plan;
    const conv_call *call;
    block_shape x, y;
    float *scratch;
} block_job;

typedef struct {
    void (*forward)(const block_job *job, const float *x, float *y);
    void (*grad_input)(const block_job *job, const float *dy, float *dx); /* adds to dx */
    void (*grad_weight)(const block_job *job, const float *x, const float *dy, float *dw,
                        bool accumulate);
} lanes_method;

const char *lanes_declines(const conv_task *task);

/* From what the method needs for one block on one thread, what the whole run needs. */
conv_needs lanes_needs(const conv_plan *plan, conv_needs per_block);
void lanes_run(const conv_plan *plan, const lanes_method *method, const conv_call *call,
               float *scratch);

/* Writes, for the taps [channels][rows][s] of a filter, where their pixels are in a block of x. */
void list_tap_offsets(const conv_geometry *g, int64_t channels, int64_t rows, int64_t plane,
                      int64_t row, int32_t *offsets);
