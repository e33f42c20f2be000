/* Seeded random convolutions, on every instruction set, pass, layout and algorithm. It needs no
 * test library, so that it also runs cross-compiled under an emulator.
 *
 *     check_random_convs [SHAPES [SEED [ISA|device]]]
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "conv_check.h"

/* Half of the shapes suit the transforms; the others try every stride, dilation and padding. */
static pleat_conv_problem random_problem(rng *r)
{
    pleat_conv_problem p = problem_defaults();
    const bool plain = rng_below(r, 2);
    p.r = plain && rng_below(r, 4) ? 3 + 2 * (rng_below(r, 3) == 0) : between(r, 1, 7);
    p.s = rng_below(r, 4) ? p.r : between(r, 1, 7);
    if (!plain) {
        p.stride_h = between(r, 1, 4);
        p.stride_w = between(r, 1, 3);
        p.dilation_h = rng_below(r, 2) ? 1 : between(r, 2, 4);
        p.dilation_w = rng_below(r, 2) ? 1 : between(r, 2, 3);
    }
    const int64_t pad = rng_below(r, 3) == 0 ? 0 : rng_below(r, 4) ? p.r / 2 + 1 : 9;
    p.pad_top = between(r, 0, pad);
    p.pad_left = between(r, 0, pad);
    p.pad_bottom = between(r, 0, pad);
    p.pad_right = between(r, 0, pad);
    const int64_t kind = rng_below(r, 8), widest = rng_below(r, 3) ? 20 : 150;
    p.groups = kind == 0 ? between(r, 2, 90) : kind <= 2 ? between(r, 2, 12) : 1;
    p.c = p.groups * (kind == 0 ? 1 : between(r, 1, p.groups > 1 ? 18 : widest));
    p.k = p.groups * (kind == 0 ? 1 : between(r, 1, p.groups > 1 ? 18 : widest));
    if (kind == 3) {
        /* Groups that share a vector. */
        p.groups = between(r, 2, 40);
        p.c = p.k = p.groups << rng_below(r, 2) * between(r, 1, 4);
        p.s = p.c > p.groups ? 3 : 3 + 2 * rng_below(r, 3);
        p.r = between(r, 1, p.s);
        p.stride_w = between(r, 1, 2);
        p.dilation_w = 1;
    }
    p.n = rng_below(r, 3) ? between(r, 1, 4) : between(r, 5, 40);
    p.h = between(r, 1, rng_below(r, 4) ? 16 : 70);
    p.w = rng_below(r, 30) ? between(r, 1, rng_below(r, 4) ? 16 : 70) : 900;
    return p;
}

static conv_geometry random_geometry(rng *r)
{
    for (;;) {
        const pleat_conv_problem problem = random_problem(r);
        conv_geometry g;
        if (geometry_from_problem(&problem, &g, NULL) == PLEAT_OK &&
            geometry_multiplies(&g) < 6e6 && g.n * geometry_x_size(&g) < 300000)
            return g;
    }
}

static int check_shape(rng *r, const char *isa, gpu *device, int64_t *checked)
{
    const conv_geometry g = random_geometry(r);
    int failures = 0;
    for (pleat_pass pass = PLEAT_FORWARD; pass <= PLEAT_GRAD_WEIGHT; pass++) {
        const int64_t layout = rng_below(r, 5);
        conv_task task = {.geometry = g,
                          .pass = pass,
                          .device = {device ? BACKEND_GPU : BACKEND_CPU, .gpu = device}};
        task.layout = layout == 0 && !device ? LAYOUT_LANES
                      : layout == 1          ? LAYOUT_NCHW
                                             : LAYOUT_NHWC;
        task.relu = pass == PLEAT_FORWARD && rng_below(r, 2);
        task.packed_once = pass != PLEAT_GRAD_WEIGHT && rng_below(r, 4) == 0;
        task.arithmetic =
            task.layout != LAYOUT_LANES && rng_below(r, 2) ? VALUES_BF16 : VALUES_FP32;
        if (task.arithmetic == VALUES_BF16 && task.layout == LAYOUT_NHWC && !device &&
            rng_below(r, 3))
            task.type = VALUES_BF16;
        const int64_t n = rng_below(r, 4) ? g.n : between(r, 1, g.n),
                      slab_bytes = (int64_t)1 << between(r, 6, 22);
        const bool integers = rng_below(r, 4), with_bias = rng_below(r, 2);
        conv_case c = case_create(&task, n, integers, with_bias, r);
        for (int i = 0; test_kernels_at(i); i++) {
            const int threads = (int)between(r, 1, 3);
            cpu_team cpu = {.kernels = test_kernels_at(i),
                            .threads = threads,
                            .workers = rng_below(r, 4) ? threads : 16};
            if (rng_below(r, 3) == 0)
                cpu.kernels = without_bf16_instructions(cpu.kernels);
            if (device ? i == 0 : !isa || strcmp(isa, cpu.kernels->name) == 0)
                failures += check_variants(&c, &cpu, slab_bytes, 8, r, checked);
        }
        case_free(&c);
    }
    return failures;
}

int main(int argc, char **argv)
{
    const int64_t shapes = argc > 1 ? strtoll(argv[1], NULL, 10) : 120;
    const uint64_t seed = argc > 2 ? strtoull(argv[2], NULL, 10) : 1;
    const char *isa = argc > 3 ? argv[3] : NULL;
    gpu *device = NULL;
    pleat_error error;
    if (isa && strcmp(isa, "device") == 0 &&
        gpu_open(test_device(), 0, "", &device, &error) != PLEAT_OK) {
        printf("skipped: %s\n", error.message);
        return SKIPPED;
    }
    int64_t checked = 0, failures = 0;
    for (int64_t shape = 0; shape < shapes; shape++) {
        rng r = rng_stream(seed, RNG_SYNTHETIC, (uint64_t)shape);
        failures += check_shape(&r, isa, device, &checked);
    }
    printf("%s", device ? device->facts.name : "instruction sets:");
    gpu_release(device);
    for (int i = 0; test_kernels_at(i); i++)
        if (!isa || strcmp(isa, test_kernels_at(i)->name) == 0)
            printf(" %s", test_kernels_at(i)->name);
    printf("\n%" PRId64 " passed, %" PRId64 " failed\n", checked - failures, failures);
    return failures > 0 || checked == 0;
}
