#include "conv_check.h"

#include <math.h>
#include <stdio.h>

#include "base/memory.h"
#include "conv/nchw.h"
#include "reference_conv.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, bytes)
#define ASAN_UNPOISON_MEMORY_REGION(start, bytes)
#endif

#ifdef HAVE_WIDE_KERNELS
extern const kernel_table table_wide;
#endif

const kernel_table *test_kernels_at(int index)
{
#ifdef HAVE_WIDE_KERNELS
    if (index > 0 && kernels_at(index - 1) && !kernels_at(index) &&
        kernels_at(index - 1)->lanes < 16)
        return &table_wide;
#endif
    return kernels_at(index);
}

const kernel_table *without_bf16_instructions(const kernel_table *kernels)
{
#ifdef WITH_AVX512
    extern const kernel_table table_avx512;
    if (kernels->bf16->native)
        return &table_avx512;
#endif
    return kernels;
}

const char *test_kernel_cache(void)
{
    const char *folder = getenv("PLEAT_TEST_KERNELS");
    return folder ? folder : "";
}

const char *test_device(void)
{
    const char *name = getenv("PLEAT_TEST_DEVICE");
    return name && name[0] ? name : "opencl";
}

conv_geometry geometry_of(const char *text)
{
    pleat_conv_problem problem;
    conv_geometry g;
    pleat_error error;
    if (problem_parse(text, &problem, &error) != PLEAT_OK ||
        geometry_from_problem(&problem, &g, &error) != PLEAT_OK) {
        fprintf(stderr, "%s: %s\n", text, error.message);
        abort();
    }
    return g;
}

int64_t between(rng *r, int64_t low, int64_t high)
{
    return low + rng_below(r, high - low + 1);
}

float *nan_floats(int64_t count)
{
    return memset(floats_alloc(count), 0xff, (size_t)float_bytes(count));
}

/* Guards are NaN, so that reading one shows too, but a NaN that no arithmetic makes. */
enum { GUARD = 64, GUARD_BYTE = 0xff };

static float *guarded(int64_t floats)
{
    float *start = floats_alloc(floats + GUARD + GUARD);
    return (float *)memset(start, GUARD_BYTE, (size_t)float_bytes(floats + GUARD + GUARD)) + GUARD;
}

/* The same, in memory that the next call takes back: new pages cost more than most convolutions.
 * To AddressSanitizer it still ends at its guard. */
static float *guarded_workspace(int64_t floats)
{
    static float *start;
    static size_t held, used; /* bytes */
    ASAN_POISON_MEMORY_REGION(start, used);
    used = (size_t)float_bytes(floats + GUARD + GUARD);
    if (!start || used > held) {
        free(start);
        start = memory_alloc((int64_t)used);
        held = used;
    }
    ASAN_UNPOISON_MEMORY_REGION(start, used);
    return (float *)memset(start, GUARD_BYTE, used) + GUARD;
}

static bool guards_intact(const float *array, int64_t floats)
{
    const uint8_t *before = (const uint8_t *)(array - GUARD),
                  *after = (const uint8_t *)(array + floats);
    bool intact = true;
    for (int64_t i = 0; i < float_bytes(GUARD); i++)
        intact = intact && before[i] == GUARD_BYTE && after[i] == GUARD_BYTE;
    return intact;
}

/* Where element `i` of an NCHW tensor is in another layout. */
static int64_t position(tensor_layout layout, tensor_shape shape, int64_t i)
{
    const int64_t plane = shape_pixels(shape), size = shape_values(shape), image = i / size;
    if (layout == LAYOUT_NHWC)
        return image * size + i % plane * shape.c + i % size / plane;
    if (layout == LAYOUT_LANES)
        return (image / LANE_IMAGES * size + i % size) * LANE_IMAGES + image % LANE_IMAGES;
    return i;
}

float value_of(value_type type, const float *values, int64_t index)
{
    return type == VALUES_BF16 ? bf16_to_float(((const bf16 *)values)[index]) : values[index];
}

/* Fills `stored` at random, and returns the same values in NCHW and fp64. */
static double *draw(const conv_case *c, value_type type, tensor_layout layout, tensor_shape shape,
                    int64_t n, float *stored, rng *r)
{
    const int64_t count = n * shape_values(shape);
    double *values = calloc((size_t)count, sizeof *values);
    values_zero(type, stored, batch_size(layout, n, shape));
    for (int64_t i = 0; i < count; i++) {
        float value = (float)(rng_below(r, 7) - 3);
        if (!c->integers)
            rng_fill_uniform(r, 1, &value, 1);
        if (c->rectified && stored == (c->task.pass == PLEAT_GRAD_INPUT ? c->y : c->x))
            value = fmaxf(value, 0);
        const int64_t at = position(layout, shape, i);
        if (type == VALUES_BF16)
            ((bf16 *)stored)[at] = bf16_from_float(value);
        else
            stored[at] = value;
        values[i] = value_of(type, stored, at);
    }
    return values;
}

/* Of y or dx. */
static tensor_shape written_shape(const conv_task *task)
{
    return task->pass == PLEAT_GRAD_INPUT ? geometry_x_shape(&task->geometry)
                                          : geometry_y_shape(&task->geometry);
}

/* The layer's output, which has a bias for each channel. */
static tensor_shape biased_shape(const conv_task *task)
{
    return task->transposed ? geometry_x_shape(&task->geometry) : geometry_y_shape(&task->geometry);
}

static double *channel_totals(const double *values, int64_t n, tensor_shape shape)
{
    double *totals = calloc((size_t)shape.c, sizeof *totals);
    for (int64_t i = 0; i < n * shape_values(shape); i++)
        totals[i / shape_pixels(shape) % shape.c] += values[i];
    return totals;
}

static void finish_result(const conv_case *c, double *result)
{
    for (int64_t i = 0; i < c->n * shape_values(written_shape(&c->task)); i++) {
        if (c->task.relu)
            result[i] = fmax(result[i], 0);
        /* Whole sums are exact, so a result in bf16 must be their one rounding. */
        if (c->integers && c->task.type == VALUES_BF16)
            result[i] = bf16_to_float(bf16_from_float((float)result[i]));
    }
}

static conv_case draw_case(const conv_task *task, int64_t n, bool integers, bool rectified,
                           bool with_bias, rng *r)
{
    conv_geometry g = task->geometry;
    g.n = n;
    const int64_t stored = task->layout == LAYOUT_LANES ? round_up(n, LANE_IMAGES) : n,
                  biases = biased_shape(task).c;
    conv_case c = {.task = *task,
                   .n = n,
                   .integers = integers,
                   .rectified = rectified,
                   .x_floats = floats_holding(task->type, stored * geometry_x_size(&g)),
                   .y_floats = floats_holding(task->type, stored * geometry_y_size(&g))};
    c.x = guarded(c.x_floats);
    c.y = guarded(c.y_floats);
    c.w = guarded(geometry_w_size(&g));
    if (with_bias && mirrored_pass(task->pass, task->transposed) != PLEAT_GRAD_INPUT)
        c.bias = guarded(biases);
    double *y = draw(&c, task->type, task->layout, geometry_y_shape(&g), n, c.y, r);
    double *x = draw(&c, task->type, task->layout, geometry_x_shape(&g), n, c.x, r);
    double *w = draw(&c, VALUES_FP32, LAYOUT_NCHW, vector_shape(geometry_w_size(&g)), 1, c.w, r);
    double *bias =
        c.bias ? draw(&c, VALUES_FP32, LAYOUT_NCHW, vector_shape(biases), 1, c.bias, r) : NULL;
    reference_conv(&g, task->pass, x, w, bias, y);
    double *tensors[] = {[PLEAT_FORWARD] = y, [PLEAT_GRAD_INPUT] = x, [PLEAT_GRAD_WEIGHT] = w};
    c.expected = tensors[task->pass];
    if (task->pass != PLEAT_GRAD_WEIGHT)
        finish_result(&c, c.expected);
    else if (bias)
        c.expected_dbias = channel_totals(task->transposed ? x : y, n, biased_shape(task));
    free(tensors[(task->pass + 1) % 3]);
    free(tensors[(task->pass + 2) % 3]);
    free(bias);
    return c;
}

conv_case case_create(const conv_task *task, int64_t n, bool integers, bool with_bias, rng *r)
{
    return draw_case(task, n, integers, false, with_bias, r);
}

conv_case case_create_rectified(const conv_task *task, rng *r)
{
    return draw_case(task, task->geometry.n, false, true, false, r);
}

void case_free(conv_case *c)
{
    free(c->x - GUARD);
    free(c->w - GUARD);
    free(c->y - GUARD);
    free(c->bias ? c->bias - GUARD : NULL);
    free(c->expected);
    free(c->expected_dbias);
}

float *case_result(const conv_case *c, int64_t *floats)
{
    const pleat_pass pass = c->task.pass;
    *floats = pass == PLEAT_FORWARD      ? c->y_floats
              : pass == PLEAT_GRAD_INPUT ? c->x_floats
                                         : geometry_w_size(&c->task.geometry);
    return pass == PLEAT_FORWARD ? c->y : pass == PLEAT_GRAD_INPUT ? c->x : c->w;
}

/* A result of a few values may be tiny by chance, so the norm is at least that of one product. */
static double relative_error(value_type type, const float *actual, const double *expected,
                             tensor_layout layout, tensor_shape shape, int64_t n)
{
    const int64_t count = n * shape_values(shape), pixels = shape_pixels(shape),
                  step = layout == LAYOUT_NHWC    ? shape.c
                         : layout == LAYOUT_LANES ? LANE_IMAGES
                                                  : 1;
    double difference = 0, norm = 0;
    for (int64_t start = 0; start < count; start += pixels) {
        const int64_t first = position(layout, shape, start);
        for (int64_t i = 0; i < pixels; i++) {
            difference += pow(value_of(type, actual, first + i * step) - expected[start + i], 2);
            norm += pow(expected[start + i], 2);
        }
    }
    return isnan(difference) ? INFINITY
                             : sqrt(difference / fmax(norm, count < 64 ? 16 : 0.1 * (double)count));
}

static void insist(pleat_status status, const pleat_error *error)
{
    if (status != PLEAT_OK) {
        fprintf(stderr, "%s\n", error->message);
        abort();
    }
}

/* A device with its own memory works on copies of the arrays, guards and all. */
static float *to_device(const compute_device *d, float *array, int64_t floats)
{
    float *copy;
    pleat_error error;
    if (!array)
        return NULL;
    insist(device_mirror_of_host(d, array - GUARD, floats + GUARD + GUARD, "a test", &copy, &error),
           &error);
    return copy + GUARD;
}

static void from_device(const compute_device *d, float *copy, float *array, int64_t floats)
{
    pleat_error error;
    if (!array)
        return;
    insist(device_download(d, array - GUARD, copy - GUARD, floats + GUARD + GUARD, &error), &error);
    device_free_mirror(d, copy - GUARD);
}

enum { X, W, Y, BIAS, WORKSPACE, PACKED, ARRAYS };

static void run_plan(const conv_case *c, const conv_plan *plan, float *const a[ARRAYS])
{
    conv_call call = {.n = c->n, .x = a[X], .w = a[W], .bias = a[BIAS], .y = a[Y]};
    if (c->task.pass == PLEAT_GRAD_INPUT)
        call = (conv_call){.n = c->n, .dy = a[Y], .w = a[W], .bias = a[BIAS], .dx = a[X]};
    else if (c->task.pass == PLEAT_GRAD_WEIGHT)
        call = (conv_call){.n = c->n, .x = a[X], .dy = a[Y], .dw = a[W], .dbias = a[BIAS]};
    if (plan->task.packed_once) {
        call.packed = a[PACKED];
        call.w = NULL;
        conv_pack(plan, a[W], a[PACKED], a[WORKSPACE]);
    }
    conv_run(plan, &call, a[WORKSPACE]);
}

static void run_on_its_device(const conv_case *c, const conv_plan *plan, float *workspace,
                              float *packed)
{
    const compute_device *device = &plan->task.device;
    float *const arrays[ARRAYS] = {c->x, c->w, c->y, c->bias, workspace, packed};
    const int64_t sizes[ARRAYS] = {c->x_floats,
                                   geometry_w_size(&c->task.geometry),
                                   c->y_floats,
                                   biased_shape(&c->task).c,
                                   conv_workspace_floats(plan),
                                   conv_packed_floats(plan)};
    float *placed[ARRAYS];
    for (int i = 0; i < ARRAYS; i++)
        placed[i] = to_device(device, arrays[i], sizes[i]);
    run_plan(c, plan, placed);
    for (int i = 0; i < ARRAYS; i++)
        from_device(device, placed[i], arrays[i], sizes[i]);
}

double case_error(const conv_case *c, const conv_plan *plan)
{
    const int64_t biases = biased_shape(&c->task).c;
    int64_t floats;
    float *result = case_result(c, &floats),
          *workspace = guarded_workspace(conv_workspace_floats(plan)),
          *packed = plan->task.packed_once ? guarded(conv_packed_floats(plan)) : NULL;
    memset(result, GUARD_BYTE, (size_t)float_bytes(floats));
    if (c->expected_dbias)
        memset(c->bias, GUARD_BYTE, (size_t)float_bytes(biases));
    run_on_its_device(c, plan, workspace, packed);

    double error = c->task.pass == PLEAT_GRAD_WEIGHT
                       ? relative_error(VALUES_FP32, result, c->expected, LAYOUT_NCHW,
                                        image_shape(1, 1, floats), 1)
                       : relative_error(c->task.type, result, c->expected, c->task.layout,
                                        written_shape(&c->task), c->n);
    if (c->expected_dbias)
        error = fmax(error, relative_error(VALUES_FP32, c->bias, c->expected_dbias, LAYOUT_NCHW,
                                           vector_shape(biases), 1));
    if (!guards_intact(result, floats) || !guards_intact(workspace, conv_workspace_floats(plan)) ||
        (packed && !guards_intact(packed, conv_packed_floats(plan))))
        error = INFINITY;
    free(packed ? packed - GUARD : NULL);
    return error;
}

void list_all_variants(const conv_task *task, const cpu_team *cpu, variant_list *list)
{
    list->count = 0;
    for (int i = 0; conv_algorithm_at(task, i); i++)
        if (!conv_algorithm_at(task, i)->declines(task))
            conv_algorithm_at(task, i)->list_variants(task, cpu, list);
}

static void print_outcome(const conv_case *c, const conv_plan *plan, bool right, double error)
{
    static const char *const layouts[] = {
        [LAYOUT_NHWC] = "NHWC", [LAYOUT_NCHW] = "NCHW", [LAYOUT_LANES] = "lanes"};
    const conv_task *task = &c->task;
    printf("%s %s%s on %s: %s%s of %s with %d images, %s%s%s%s%s%s, %d threads: error %g\n",
           right ? "ok" : "FAILED", plan->variant.name, plan_has_slabs(plan) ? " in slabs" : "",
           device_identify(&plan->task.device).isa, task->transposed ? "the mirror's " : "",
           conv_pass_name(task->pass), geometry_format_as(&task->geometry, task->transposed).chars,
           (int)c->n, layouts[task->layout], task->type == VALUES_BF16 ? ", bf16 tensors" : "",
           c->bias ? ", bias" : "", task->relu ? ", ReLU" : "",
           task->packed_once ? ", packed once" : "", task->guarded ? ", guarded" : "",
           plan->cpu.threads, error);
}

/* `task` is the case's own, or a slab of it. */
static int check_task(const conv_case *c, conv_task task, const cpu_team *cpu, int stride, rng *r,
                      int64_t *checked)
{
    variant_list variants;
    /* pleat_conv_plan_with_filters packs for a variant that was chosen without that in mind. */
    conv_task listed = task;
    listed.packed_once = task.packed_once && rng_below(r, 2);
    list_all_variants(&listed, cpu, &variants);
    int failures = 0;
    for (const conv_variant *variant = variants.items; variant < variants.items + variants.count;
         variant++) {
        if (c->algo && strncmp(variant->name, c->algo, strlen(c->algo)) != 0)
            continue;
        const bool direct = strncmp(variant->name, "direct", 6) == 0;
        const int skip = strncmp(variant->name, "fft", 3) == 0 ? 4 * stride - 3
                         : variant->algorithm == &conv_winograd ||
                                 variant->algorithm == &conv_winograd_phases ||
                                 variant->algorithm == &conv_winograd_line
                             ? stride
                             : 1;
        const conv_plan plan = conv_plan_of(cpu, &c->task, &task, variant);
        if (rng_below(r, skip) != 0 || conv_workspace_floats(&plan) > 32 * MIB)
            continue;
        const double error = case_error(c, &plan);
        ++*checked;
        const bool rounds = variant->operands == VALUES_BF16 ||
                            (task.type == VALUES_BF16 && task.pass != PLEAT_GRAD_WEIGHT);
        const bool right = error <= (direct && c->integers ? 0
                                     : rounds              ? MAX_BF16_ERROR
                                                           : MAX_RELATIVE_ERROR);
        failures += !right;
        if (!right || c->verbose)
            print_outcome(c, &plan, right, error);
    }
    return failures;
}

int check_variants(const conv_case *c, const cpu_team *cpu, int64_t slab_bytes, int stride, rng *r,
                   int64_t *checked)
{
    int failures = check_task(c, c->task, cpu, stride, r, checked);
    if (conv_takes_slabs(&c->task))
        failures += check_task(c, nchw_slab_task(&c->task, slab_bytes), cpu, stride, r, checked);
    return failures;
}
