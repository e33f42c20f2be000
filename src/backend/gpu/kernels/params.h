/* The parameters that kernels take by value. The host and the kernels both compile this file, so
 * it uses only types that have one size everywhere. Indices within a launch are 32 bits wide. */
#ifndef PLEAT_KERNEL_PARAMS
#define PLEAT_KERNEL_PARAMS

/* Threads in a group, unless the kernel has tiles. */
#define GROUP_THREADS 256
#define WARP 32

/* Values that each thread of an elementwise kernel takes, so that its loads overlap. */
#define THREAD_ITEMS 4

/* Outputs along a row, and taps of a filter row, that a depthwise thread keeps in registers. */
#define STRIP_WIDTH 8
#define STRIP_TAPS 4

#define TRANSPOSE_TILE 32

/* Rows of results, and filters, that one group of the image filter takes. */
#define BANK_ROWS 64
#define BANK_FILTERS 4

/* Of shared memory, for the image filter's FFT: all that OpenCL promises. */
#define SPECTRA_BYTES 32768

/* The first group of this launch, in a grid that took several. */
typedef struct {
    int x, y, z;
} grid_origin;

/* Division by multiplying (Granlund and Montgomery, 1994), for numerators from 0 to 2^31 - 1. */
typedef struct {
    int value;
    unsigned multiplier, shift;
} divisor;

#define WALK_AXES 3

typedef struct {
    int image, channel, along[WALK_AXES];
} tensor_strides;

/* One axis of a convolution, from a source to a result. Transposed, as in the input gradient, the
 * results of each phase of the stride use every `tap_step`-th tap. Phases that start from the same
 * tap share a slot of the packed filters. */
typedef struct {
    int sources, results, taps, stride, dilation, pad;
    int transposed, tap_step, slots;
    int src_step, src_tap;     /* in the source, from result to result and from tap to tap */
    divisor phases, positions; /* positions: results in one phase, at most */
} walk_axis;

typedef struct {
    walk_axis axes[WALK_AXES];
    tensor_strides source, result;
    divisor channels; /* of the source, in one group */
    divisor groups, phases, tiles_across;
    int width; /* channels of the result, in one group */
    int images;
    int filter_row, filter_slot; /* strides of the filters, [slot][tap][source][group][result] */
    int split_depth;             /* terms of the sum that one group of threads takes */
    int first_term;              /* of this launch */
    int relu, accumulate;
    int is_complex; /* 1: channels are pairs of parts, and the filters have a row for each pair */
    int64_t source_matrix, filter_matrix, result_matrix; /* between independent products */
    int64_t split_stride;                                /* between their partial sums */
} product_params;

typedef struct {
    walk_axis axes[WALK_AXES];
    divisor sources, results, width, slot_taps;
    int source_stride, result_stride, group_stride; /* in KCRS */
    int count;
} pack_params;

typedef struct {
    int image, row, col, channel;
} image_strides;

/* Result (a, b, c) sums `parts` values. Part p is at
 * p / run * run_stride + p % run * part_stride + ((a * middle + b) * inner + c) * item_stride. */
typedef struct {
    int count, parts, chunk; /* each chunk of parts has its own sum, `count` after the last */
    int lanes;               /* threads that share a sum; a power of two */
    divisor run, middle, inner;
    int item_stride, to[3];
    int relu, accumulate, squares;
    int64_t run_stride, part_stride;
} sum_params;

/* A tensor cut into tiles, and their points, [point][tile][channel]. Past its 128 bytes, NVRTC
 * spills registers. */
typedef struct {
    image_strides at;
    int start, group_stride; /* of the first pixel, and between groups of channels */
    divisor channels, group_channels, across, down;
    int first_tile, items; /* items are tiles times channels */
    int step_h, step_w, top, left;
    short window_h, window_w; /* the part of a tile that holds pixels */
    short relu, accumulate;
    int height, width;
    int last_row, last_col; /* that any result uses, which may be padding */
    int64_t point_stride;
} tile_params;

typedef struct {
    int count, kind;   /* kind: an activation */
    float alpha, beta; /* its settings */
    float value;
} array_params;

/* Matrices of rows x cols. */
typedef struct {
    int rows, cols;
} transpose_params;

typedef struct {
    uint64_t noise, threshold;
    int64_t first_stream, stream_step; /* of the first image, and from one to the next */
    divisor image;
    int count, purpose;
    float gain;
} dropout_params;

typedef struct {
    int in, out, taps, dilation, pad, pad_after;
    divisor stride;
} pool_axis;

typedef struct {
    pool_axis rows, cols;
    divisor channels, width, height; /* of the tensor that is written */
    int count, count_pad, relu;
} pool_params;

/* Rows of a float for each channel, and set, that a norm keeps from forward to backward. */
enum {
    STAT_MEAN,
    STAT_MEAN_REST, /* what a float loses of it */
    STAT_SCALE,
    STAT_SHIFT,
    STAT_INVERSE,
    STAT_OFFSET,
    STAT_SLOPE,
    STAT_ROWS
};

typedef struct {
    divisor channels;
    int sets;                       /* of pixels: 1 for the batch, or the samples */
    int pixels, parts, part_pixels; /* of a set */
    int group_channels;             /* that share their statistics, in a sample */
    int lanes;                      /* channels that one group sums; a power of two */
    int kind, learns;               /* kind: an activation */
    int keeps_dy;                   /* the gradient at the activation's input replaces dy */
    float epsilon, momentum;
    float alpha, beta;  /* the activation's settings */
    int64_t population; /* values that share their statistics, on all ranks */
} norm_params;

typedef struct {
    divisor filter; /* weights in one */
    int count;
    float epsilon;
} fold_params;

typedef struct {
    int samples, classes;
    float smoothing, scale;
} loss_params;

typedef struct {
    int blocks, nesterov;
    float rate, weight_decay, momentum, clip_norm;
    float first_share, second_share, epsilon, first_correction, second_correction;
} update_params;

/* Strides count values. Where each filter has its own image, a group takes one filter. */
typedef struct {
    int rows, cols, r, s, filters, group_filters;
    int64_t in_row, in_filter, weights_row, weights_filter, out_row, out_filter;
    int64_t adds; /* to the results that are there */
} bank_params;

/* The sides of a tile, the points of a group and the table of roots are powers of two. */
typedef struct {
    int log_h, log_w, log_points, log_roots;
    int rows, cols, r, s; /* results of the block, and taps */
    int step_h, step_w;   /* results of a tile */
    int across, first_pair, pairs;
    float scale;
    int64_t row_stride, filter_stride; /* of the pixels or the results, in values */
} spectra_params;

#endif
