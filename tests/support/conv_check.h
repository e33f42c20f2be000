/* The one harness that checks convolution plans against the reference. Outputs and workspace start
 * full of NaN, and every array lies between guards. */
#pragma once

#include "backend/gpu/gpu.h"
#include "base/random.h"
#include "conv/algorithm.h"
#include "conv/plan.h"
#include "tensor/problem.h"

/* Every table that this machine can run, then NULL. */
const kernel_table *test_kernels_at(int index);

/* The table that a processor of the same width would have. */
const kernel_table *without_bf16_instructions(const kernel_table *kernels);

/* The device that the GPU tests run on: PLEAT_TEST_DEVICE, or else "opencl". */
const char *test_device(void);

/* Where tests may share compiled kernels: PLEAT_TEST_KERNELS, or else nowhere. */
const char *test_kernel_cache(void);

/* The exit status of a test that lacks what it needs. */
enum { SKIPPED = 77 };

/* Aborts if the text is not a valid problem. A transposed one gives its mirror. */
conv_geometry geometry_of(const char *problem);

/* Either bound may be drawn. */
int64_t between(rng *r, int64_t low, int64_t high);

/* On the host; free it. */
float *nan_floats(int64_t count);

float value_of(value_type type, const float *values, int64_t index);

/* Inputs, and the right result, of one pass. */
typedef struct {
    conv_task task;
    int64_t n;               /* images that are run; the plan may be for more */
    bool integers;           /* inputs so small and whole that direct sums are exact */
    bool rectified;          /* the source is as a ReLU leaves it, with a mean above 0 */
    float *x, *w, *y, *bias; /* in the task's layout, between guards; the result starts as NaN */
    int64_t x_floats, y_floats;
    double *expected, *expected_dbias; /* NCDHW or KCTRS */
    const char *algo; /* if set, check_variants takes only the names that start so */
    bool verbose;     /* it also prints what passes */
} conv_case;

conv_case case_create(const conv_task *task, int64_t n, bool integers, bool with_bias, rng *r);
conv_case case_create_rectified(const conv_task *task, rng *r);
void case_free(conv_case *c);

/* Runs the plan, and returns its relative L2 error; infinite if it left a NaN or touched a guard.
 */
double case_error(const conv_case *c, const conv_plan *plan);

/* The result of the last run, in the task's layout. */
float *case_result(const conv_case *c, int64_t *floats);

/* Lists the variants of every algorithm that accepts the task. */
void list_all_variants(const conv_task *task, const cpu_team *cpu, variant_list *list);

/* Checks a case on every `stride`-th variant of Winograd and FFT from a random one, and on every
 * direct one. Prints each failure, and returns their number. `slab_bytes` is for NCHW. */
int check_variants(const conv_case *c, const cpu_team *cpu, int64_t slab_bytes, int stride, rng *r,
                   int64_t *checked);

#define MAX_RELATIVE_ERROR 2e-5
#define MAX_BF16_ERROR 1e-2
