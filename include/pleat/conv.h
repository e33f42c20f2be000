/* Convolution (cross-correlation, as in PyTorch) of signals, images and volumes, its transpose, and
 * the gradients of both, on floats.
 *
 * x and dx hold n samples of c channels and [d x] h x w pixels; a signal has h = r = 1. y and dy
 * hold n samples of k channels. Filters w and dw are [k][c / groups][t][r][s] in either layout, and
 * those of a transposed convolution [c][k / groups][t][r][s].
 *
 * With S the sum of |w||x| over a result's window, the result is within 1e-4 times the greater of S
 * and the median S, however large other values are. A NaN reaches only its own windows. */
#ifndef PLEAT_CONV_H
#define PLEAT_CONV_H

#include <pleat/core.h>

typedef struct pleat_conv_problem {
    size_t size;
    int64_t n, c, h, w; /* input */
    int64_t k, r, s;    /* filter count, height and width */
    int64_t stride_h, stride_w;
    int64_t pad_top, pad_left, pad_bottom, pad_right;
    int64_t dilation_h, dilation_w;
    int64_t groups;
    int64_t d, t; /* the depths of the input and the filters; both 0 for images */
    int64_t stride_d, pad_front, pad_back, dilation_d;
    /* 1: PyTorch's conv_transpose. Along an axis it makes (in - 1) * stride + dilation * (taps - 1)
     * + 1 outputs, less the two pads, plus the output pad, which is under the stride or dilation.
     */
    int64_t transposed;
    int64_t output_pad_d, output_pad_h, output_pad_w;
} pleat_conv_problem;

/* Sets strides, dilations and groups to 1, and the rest to 0. */
PLEAT_API void pleat_conv_problem_init(pleat_conv_problem *problem, size_t size);

/* Fills an initialised problem from text such as "n=16,c=64,h=56,w=56,k=64,r=3,s=3,pad=1". */
PLEAT_API pleat_status pleat_conv_problem_parse(const char *text, pleat_conv_problem *problem,
                                                pleat_error *error);

/* Checks the problem, and gives the height and width of its output. */
PLEAT_API pleat_status pleat_conv_output_size(const pleat_conv_problem *problem, int64_t *p,
                                              int64_t *q, pleat_error *error);

/* A problem's arrays, channels first. `rank` is 4, or 5 with d and t; later sizes are 1. */
typedef struct pleat_conv_shapes {
    int64_t rank;
    int64_t x[5], w[5], y[5];
} pleat_conv_shapes;

/* Checks the problem, and gives the shapes of its arrays. */
PLEAT_API pleat_status pleat_conv_get_shapes(const pleat_conv_problem *problem,
                                             pleat_conv_shapes *shapes, pleat_error *error);

typedef enum pleat_pass {
    PLEAT_FORWARD = 0,
    PLEAT_GRAD_INPUT = 1,
    PLEAT_GRAD_WEIGHT = 2
} pleat_pass;

/* The order of x, y, dx and dy in memory: channels last or first, for volumes too. */
typedef enum pleat_layout { PLEAT_NHWC = 0, PLEAT_NCHW = 1 } pleat_layout;

/* Calls work(shared) on the calling thread and on up to threads - 1 others at once, and returns
 * when all those calls have. `flags` is 0. OpenMP runtimes export such a function as GOMP_parallel.
 */
typedef void pleat_launcher(void (*work)(void *shared), void *shared, unsigned threads,
                            unsigned flags);

typedef struct pleat_conv_options {
    size_t size;
    int64_t layout; /* a pleat_layout */
    int64_t relu;   /* nonzero: the forward pass ends with max(y, 0) */
    /* NULL or "auto" takes the fastest. "direct", "winograd" or "fft", with or without a variant
     * as in "winograd-f4", is used or refused, never swapped. */
    const char *algo;
    /* Nonzero: w and dw have their second axis last, as in [k][t][r][s][c / groups]. CPU only. */
    int64_t filters_channels_last;
    /* Each run on a CPU borrows its threads from this, so that a program's own pool does not spin
     * on the cores that pleat needs. NULL: pleat keeps threads of its own. */
    pleat_launcher *launcher;
} pleat_conv_options;

PLEAT_API void pleat_conv_options_init(pleat_conv_options *options, size_t size);

/* One pass of one problem, with its algorithm chosen. A plan never changes, and may outlive its
 * context. Any number of threads may run it at once, each with its own workspace. */
typedef struct pleat_conv_plan pleat_conv_plan;

PLEAT_API pleat_status pleat_conv_plan_create(pleat_context *context,
                                              const pleat_conv_problem *problem, pleat_pass pass,
                                              const pleat_conv_options *options,
                                              pleat_conv_plan **plan, pleat_error *error);
PLEAT_API void pleat_conv_plan_destroy(pleat_conv_plan *plan);

/* The algorithm and its variant, such as "winograd-f4-fused48". */
PLEAT_API const char *pleat_conv_plan_algo(const pleat_conv_plan *plan);

/* Bytes of workspace that a run needs, at any alignment and with any contents: a whole number of
 * floats. */
PLEAT_API int64_t pleat_conv_plan_workspace(const pleat_conv_plan *plan);

/* The three passes. They never allocate, and overwrite their results, which must not overlap
 * their inputs. `n` is the number of images in this call, from 1 to the problem's n, so that a
 * short last batch needs no new plan. `bias` and `dbias` hold k values, or are NULL.
 *
 * On a GPU, each array and the workspace may come from pleat_device_alloc, and is then used in
 * place. For any other, the call allocates device memory and copies. It returns when it is done. */
PLEAT_API pleat_status pleat_conv_forward(const pleat_conv_plan *plan, int64_t n, const float *x,
                                          const float *w, const float *bias, float *y,
                                          void *workspace, pleat_error *error);
PLEAT_API pleat_status pleat_conv_grad_input(const pleat_conv_plan *plan, int64_t n,
                                             const float *dy, const float *w, float *dx,
                                             void *workspace, pleat_error *error);
PLEAT_API pleat_status pleat_conv_grad_weight(const pleat_conv_plan *plan, int64_t n,
                                              const float *x, const float *dy, float *dw,
                                              float *dbias, void *workspace, pleat_error *error);

/* For inference: a copy of a forward or grad-input plan that holds the filters `w`, packed or
 * transformed once. Run it with w = NULL. */
PLEAT_API pleat_status pleat_conv_plan_with_filters(const pleat_conv_plan *plan, const float *w,
                                                    pleat_conv_plan **bound, pleat_error *error);

#endif
