/* Seeded random convolutions, on every instruction set, pass, layout and algorithm. It needs no
 * test library, so that it also runs cross-compiled under an emulator.
 *
 *     check_random_convs [SHAPES [SEED [ISA|device]]] [--OPTION=VALUE]...
 *
 *     --problem=PROBLEM      this one, in NHWC and NCHW, on every variant; SHAPES counts repeats
 *     --algo=PREFIX          only the variants whose names start so
 *     --axes=1|2|3           only signals, images or volumes
 *     --transposed=0|1       --pass=0|1|2 (of the geometry)       --layout=nhwc|nchw
 *     --bf16=0|1             --guarded=0|1        --isa=NAME      --verbose=1
 *     --multiplies=N         the most in a drawn problem
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "conv_check.h"

/* An option that is not given is NULL, and its choice is left to chance. */
enum {
    SHAPES,
    SEED,
    ISA,
    PROBLEM,
    ALGO,
    AXES,
    TRANSPOSED,
    PASS,
    LAYOUT,
    BF16,
    GUARDED,
    VERBOSE,
    MULTIPLIES,
    OPTIONS
};
static const char *const option_names[OPTIONS] = {
    "--shapes=",  "--seed=",       "--isa=",       "--problem=", "--algo=",
    "--axes=",    "--transposed=", "--pass=",      "--layout=",  "--bf16=",
    "--guarded=", "--verbose=",    "--multiplies="};
static const char *options[OPTIONS];

static int64_t option_or(int option, int64_t otherwise)
{
    return options[option] ? strtoll(options[option], NULL, 10) : otherwise;
}

static bool read_options(char **words)
{
    for (int operands = 0; *words; words++) {
        int i = 0;
        while (i < OPTIONS && strncmp(*words, option_names[i], strlen(option_names[i])) != 0)
            i++;
        if (i < OPTIONS)
            options[i] = *words + strlen(option_names[i]);
        else if (**words != '-' && operands <= ISA)
            options[operands++] = *words;
        else
            return false;
    }
    return true;
}

/* Half of the shapes suit the transforms, one in eight has filters the size of its stride, and the
 * others try every stride, dilation and padding. */
static void draw_windows(rng *r, int64_t axes, axis_window windows[SPATIAL_AXES])
{
    enum { DILATED, BLOCKS, STRIDED, ANY };
    const int64_t style = rng_below(r, 8), most_taps = axes == 3 ? 5 : 7;
    const int64_t taps = style == BLOCKS                   ? between(r, 1, 4)
                         : style != ANY && rng_below(r, 4) ? 3 + 2 * (rng_below(r, 3) == 0)
                                                           : between(r, 1, most_taps);
    const int64_t pad = style == BLOCKS || rng_below(r, 3) == 0 ? 0
                        : rng_below(r, 4)                       ? taps / 2 + 1
                                                                : 9;
    const bool same = pad > 0 && rng_below(r, 3) == 0;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        axis_window *w = &windows[axis];
        *w = UNIT_WINDOW;
        if (axis < SPATIAL_AXES - axes)
            continue;
        w->taps = rng_below(r, 6) ? taps : between(r, 1, most_taps);
        if (axes == 1 && style != BLOCKS && rng_below(r, 2))
            w->taps = between(r, 8, rng_below(r, 2) ? 32 : 260);
        if (axis == AXIS_D && rng_below(r, 6) == 0)
            w->taps = 1;
        w->stride = style == BLOCKS    ? w->taps
                    : style == STRIDED ? 1 + (rng_below(r, 4) > 0)
                    : style == ANY     ? between(r, 1, 4)
                                       : 1;
        if (style == DILATED || (style == ANY && rng_below(r, 2)))
            w->dilation = between(r, 1, 4);
        w->pad_before = same ? w->taps / 2 * w->dilation : between(r, 0, pad);
        w->pad_after = same ? w->pad_before : between(r, 0, pad);
    }
}

/* Sets the channels, and for groups that share a vector, the windows that such layers have. */
static void draw_channels(rng *r, conv_geometry *g, axis_window windows[SPATIAL_AXES])
{
    const int64_t kind = rng_below(r, 8), widest = rng_below(r, 3) ? 20 : 150;
    g->groups = kind == 0 ? between(r, 2, 90) : kind <= 2 ? between(r, 2, 12) : 1;
    g->c = g->groups * (kind == 0 ? 1 : between(r, 1, g->groups > 1 ? 18 : widest));
    g->k = g->groups * (kind == 0 ? 1 : between(r, 1, g->groups > 1 ? 18 : widest));
    if (kind == 4 && rng_below(r, 2))
        g->c = between(r, 1, 4);
    if (kind == 3) {
        axis_window *rows = &windows[AXIS_H], *cols = &windows[AXIS_W];
        g->groups = between(r, 2, 40);
        g->c = g->k = g->groups << rng_below(r, 2) * between(r, 1, 4);
        cols->taps = g->c > g->groups ? 3 : 3 + 2 * rng_below(r, 3);
        rows->taps = min64(rows->taps, cols->taps);
        cols->stride = between(r, 1, 2);
        cols->dilation = 1;
    }
}

static tensor_shape draw_input(rng *r, int64_t axes, int64_t channels)
{
    tensor_shape input = vector_shape(channels);
    for (int64_t axis = SPATIAL_AXES - axes; axis < SPATIAL_AXES; axis++)
        input.size[axis] =
            between(r, 1, rng_below(r, 4) ? (axes == 3 ? 10 : 16) : 210 / axes / axes);
    if (axes == 1 ? rng_below(r, 2) : rng_below(r, 30) == 0)
        input.w = between(r, 200, 1500);
    return input;
}

static conv_geometry random_geometry(rng *r, bool transposed)
{
    const int64_t axes = option_or(AXES, (const int64_t[]){1, 2, 2, 2, 3, 3}[rng_below(r, 6)]);
    for (;;) {
        conv_geometry g;
        axis_window windows[SPATIAL_AXES];
        draw_windows(r, axes, windows);
        draw_channels(r, &g, windows);
        const int64_t n = rng_below(r, 3) ? between(r, 1, 4) : between(r, 5, 40);
        const tensor_shape input = draw_input(r, axes, transposed ? g.k : g.c);
        int64_t output_pads[SPATIAL_AXES];
        for (int axis = 0; axis < SPATIAL_AXES; axis++)
            output_pads[axis] = rng_below(r, max64(windows[axis].stride, windows[axis].dilation));
        const pleat_status status =
            transposed
                ? geometry_create_mirror(n, input, g.c, g.groups, windows, output_pads, &g, NULL)
                : geometry_create(n, input, g.k, g.groups, windows, &g, NULL);
        if (status == PLEAT_OK &&
            geometry_multiplies(&g) < (double)option_or(MULTIPLIES, 6000000) &&
            g.n * geometry_x_size(&g) < 300000)
            return g;
    }
}

static tensor_layout draw_layout(rng *r, const conv_task *task, int64_t shape)
{
    if (options[LAYOUT])
        return strcmp(options[LAYOUT], "nchw") == 0 ? LAYOUT_NCHW : LAYOUT_NHWC;
    if (options[PROBLEM])
        return shape % 2 ? LAYOUT_NCHW : LAYOUT_NHWC;
    /* Only the images of a network on the CPU are kept in lanes. */
    const bool may_have_lanes = task->device.kind == BACKEND_CPU && !task->transposed &&
                                !geometry_has_depth(&task->geometry);
    const int64_t choice = rng_below(r, 6);
    return choice == 0 && may_have_lanes ? LAYOUT_LANES : choice > 3 ? LAYOUT_NCHW : LAYOUT_NHWC;
}

static int check_pass(rng *r, conv_task task, int64_t shape, int64_t *checked)
{
    const bool on_gpu = task.device.kind == BACKEND_GPU, given = options[PROBLEM];
    task.layout = draw_layout(r, &task, shape);
    task.relu = mirrored_pass(task.pass, task.transposed) == PLEAT_FORWARD && rng_below(r, 2);
    task.packed_once = task.pass != PLEAT_GRAD_WEIGHT && rng_below(r, 4) == 0;
    if (option_or(BF16, rng_below(r, 2) && !given) && task.layout != LAYOUT_LANES)
        task.arithmetic = VALUES_BF16;
    if (task.arithmetic == VALUES_BF16 && task.layout == LAYOUT_NHWC && !on_gpu && rng_below(r, 3))
        task.type = VALUES_BF16;
    task.guarded =
        option_or(GUARDED, rng_below(r, 4) == 0 && !given) && task.layout != LAYOUT_LANES;
    const int64_t n = rng_below(r, 4) || given ? task.geometry.n : between(r, 1, task.geometry.n),
                  slab_bytes = (int64_t)1 << between(r, 6, 22);
    const bool integers = rng_below(r, 4) && !given, with_bias = rng_below(r, 2) || given;
    conv_case c = case_create(&task, n, integers, with_bias, r);
    c.algo = options[ALGO];
    c.verbose = option_or(VERBOSE, 0);
    int failures = 0;
    for (int i = 0; test_kernels_at(i); i++) {
        const int threads = (int)between(r, 1, 3);
        cpu_team cpu = {.kernels = test_kernels_at(i),
                        .threads = threads,
                        .workers = rng_below(r, 4) ? threads : 16};
        if (rng_below(r, 3) == 0)
            cpu.kernels = without_bf16_instructions(cpu.kernels);
        if (on_gpu ? i == 0 : !options[ISA] || strcmp(options[ISA], cpu.kernels->name) == 0)
            failures += check_variants(&c, &cpu, slab_bytes, given ? 1 : 8, r, checked);
    }
    case_free(&c);
    return failures;
}

static int check_shape(int64_t shape, gpu *device, int64_t *checked)
{
    const uint64_t seed = (uint64_t)option_or(SEED, 1);
    rng r = rng_stream(seed, RNG_SYNTHETIC, (uint64_t)shape * 4);
    conv_task task = {.device = {device ? BACKEND_GPU : BACKEND_CPU, .gpu = device}};
    if (options[PROBLEM]) {
        pleat_conv_problem problem;
        task.geometry = geometry_of(options[PROBLEM]);
        task.transposed =
            problem_parse(options[PROBLEM], &problem, NULL) == PLEAT_OK && problem.transposed;
    } else {
        task.transposed = option_or(TRANSPOSED, rng_below(&r, 4) == 0);
        task.geometry = random_geometry(&r, task.transposed);
    }
    int failures = 0;
    for (task.pass = PLEAT_FORWARD; task.pass <= PLEAT_GRAD_WEIGHT; task.pass++) {
        r = rng_stream(seed, RNG_SYNTHETIC, (uint64_t)shape * 4 + 1 + task.pass);
        if (option_or(PASS, task.pass) == task.pass)
            failures += check_pass(&r, task, shape, checked);
    }
    return failures;
}

int main(int argc, char **argv)
{
    if (!read_options(argv + 1) || option_or(AXES, 1) < 1 || option_or(AXES, 1) > SPATIAL_AXES) {
        puts("usage: see the top of " __FILE__);
        return EXIT_FAILURE;
    }
    const char *isa = options[ISA];
    gpu *device = NULL;
    pleat_error error;
    if (isa && strcmp(isa, "device") == 0 &&
        gpu_open(test_device(), 0, test_kernel_cache(), &device, &error) != PLEAT_OK) {
        printf("skipped: %s\n", error.message);
        return SKIPPED;
    }
    const int64_t shapes = option_or(SHAPES, !options[PROBLEM] ? 120 : options[LAYOUT] ? 1 : 2);
    int64_t checked = 0, failures = 0;
    for (int64_t shape = 0; shape < shapes; shape++)
        failures += check_shape(shape, device, &checked);
    printf("%s", device ? device->facts.name : "instruction sets:");
    gpu_release(device);
    for (int i = 0; test_kernels_at(i); i++)
        if (!isa || strcmp(isa, test_kernels_at(i)->name) == 0)
            printf(" %s", test_kernels_at(i)->name);
    printf("\n%" PRId64 " passed, %" PRId64 " failed\n", checked - failures, failures);
    return failures > 0 || checked == 0;
}
