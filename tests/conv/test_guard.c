/* Each result of a guarded convolution is true to its own window, whatever lies outside it. */
#include <math.h>
#include <stdio.h>

#include "conv/nchw.h"
#include "guard_trial.h"

static int random_trials = 250;
static uint64_t seed = 1;

static void a_spike_and_a_nan_spoil_only_their_windows(void **state)
{
    rng r = rng_stream(seed, RNG_SYNTHETIC, 0);
    for (pleat_pass pass = 0; pass < 3; pass++) {
        const conv_task task = {.geometry = geometry_of("n=2,c=64,h=28,w=28,k=32,r=3,s=3,pad=1"),
                                .pass = pass};
        trial t = trial_create(&task, &r);
        const int wild = pass == PLEAT_GRAD_INPUT ? Y : X;
        t.values[wild][(3 * 28 + 10) * 28 + 10] = 1e10;
        t.values[wild][t.counts[wild] / 2 + (int64_t)5 * 28 * 28 + 17] = NAN;
        trial_solve(&t);
        for (const char *const *algo = (const char *[]){"auto", "winograd", "fft", NULL}; *algo;
             algo++) {
            const conv_plan guarded = plan_for(&t.task, *algo), bare = plan_for(&task, *algo);
            assert_true(worst_share(&t, &guarded) <= 1);
            assert_true(isinf(worst_share(&t, &bare)) || strcmp(*algo, "auto") == 0);
        }
        trial_free(&t);
    }
}

/* Direct convolution rounds differently, so any result that it redid would show. */
static void ordinary_data_is_left_to_the_transforms(void **state)
{
    static const char *const problems[][2] = {
        {"n=4,c=32,h=28,w=28,k=32,r=3,s=3,pad=1", "winograd-f7"},
        {"n=4,c=3,h=40,w=40,k=16,r=7,s=7,pad=3,stride=2", "winograd-phases"},
        {"n=16,c=6,h=14,w=14,k=16,r=5,s=5", "winograd-lanes"},
        {"n=4,c=16,h=20,w=20,k=16,r=3,s=3,pad=1", "winograd-rows"},
        {"n=2,c=32,h=20,w=20,k=32,r=13,s=13,pad=6,groups=32", "fft"}};
    rng r = rng_stream(seed, RNG_SYNTHETIC, 1);
    for (int i = 0; i < 6 * COUNT_OF(problems); i++) {
        const conv_task task = {.geometry = geometry_of(problems[i / 6][0]),
                                .pass = (pleat_pass)(i % 3)};
        trial t = trial_create(&task, &r);
        for (int64_t j = 0; i % 6 >= 3 && j < t.counts[X]; j++)
            t.values[X][j] = fmax(t.values[X][j], 0);
        const conv_plan guarded = plan_for(&t.task, problems[i / 6][1]),
                        bare = conv_plan_of(&guarded.cpu, &task, &task, &guarded.variant);
        assert_true(has_guard(&guarded) && guard_approves(&guarded));
        float *with = trial_run(&t, &guarded), *without = trial_run(&t, &bare);
        if (memcmp(with, without, (size_t)float_bytes(t.counts[task.pass])) != 0)
            fail_msg("the %s pass of %s was redone", conv_pass_name(task.pass), problems[i / 6][0]);
        free(with);
        free(without);
        trial_free(&t);
    }
}

/* A filter that ignores a large channel gets no credit for it. */
static void pruned_filters_are_judged_by_the_channels_that_they_read(void **state)
{
    static const char *const problems[] = {"n=1,c=3,h=48,w=48,k=3,r=3,s=3,pad=1",
                                           "n=1,c=4,h=30,w=30,k=4,r=9,s=9,pad=4",
                                           "n=1,c=32,h=28,w=28,k=32,r=3,s=3,pad=1"};
    rng r = rng_stream(seed, RNG_SYNTHETIC, 0);
    for (int i = 0; i < 2 * COUNT_OF(problems); i++) {
        const conv_task task = {.geometry = geometry_of(problems[i / 2]),
                                .pass = (pleat_pass)(i % 2)};
        trial t = trial_create(&task, &r);
        const conv_geometry *g = &task.geometry;
        const int64_t large = ceil_div(g->c, 4), plane = g->rows.in * g->cols.in;
        for (int64_t j = 0; j < t.counts[W]; j++) {
            const int64_t k = j / geometry_taps(g) / g->c, c = j / geometry_taps(g) % g->c;
            t.values[W][j] *= (k < large) == (c < large);
        }
        double *source = t.values[task.pass == PLEAT_FORWARD ? X : Y];
        for (int64_t j = 0; j < large * plane; j++)
            source[j] *= 1e5;
        source[large * plane + 20 * g->cols.in + 20] = 1e5;
        trial_solve(&t);
        const conv_plan plan = plan_for(&t.task, g->rows.taps == 3 ? "winograd" : "fft");
        hold_to_bound(&t, &plan);
        trial_free(&t);
    }
}

static void a_fill_that_one_filter_masks_leaves_its_gradient_true(void **state)
{
    rng r = rng_stream(seed, RNG_SYNTHETIC, 0);
    const conv_task task = {.geometry = geometry_of("n=2,c=16,h=28,w=28,k=16,r=3,s=3,pad=1"),
                            .pass = PLEAT_GRAD_WEIGHT};
    for (int power = 1; power <= 6; power++) {
        trial t = trial_create(&task, &r);
        for (int64_t j = 0; j < t.counts[X]; j++) {
            const bool first_channel = j / 28 / 28 % 16 == 0;
            t.values[X][j] *= first_channel && j % 28 < 10 ? pow(10, power) : 1;
            t.values[Y][j] *= !(first_channel && j % 28 < 11);
        }
        trial_solve(&t);
        const conv_plan plan = plan_for(&t.task, "winograd-f7");
        hold_to_bound(&t, &plan);
        trial_free(&t);
    }
}

/* An image or a volume, with a stride or with a dilation. */
static conv_geometry draw_padded_geometry(rng *r)
{
    const bool volume = rng_below(r, 3) == 0;
    const int64_t taps = between(r, 2, volume ? 4 : 7), stride = between(r, 1, min64(3, taps - 1)),
                  dilation = stride == 1 ? max64(between(r, 0, 3), 1) : 1,
                  reach = (taps - 1) * dilation + 1;
    tensor_shape shape = image_shape(4, 1, 1);
    axis_window windows[SPATIAL_AXES] = {UNIT_WINDOW};
    for (int axis = volume ? AXIS_D : AXIS_H; axis < SPATIAL_AXES; axis++) {
        shape.size[axis] = between(r, reach, volume ? 11 : 36);
        windows[axis] =
            (axis_window){taps, stride, dilation, rng_below(r, taps + 3), rng_below(r, taps + 3)};
    }
    conv_geometry g;
    ASSERT_OK(geometry_create(1, shape, 4, 1, windows, &g, &last_error));
    return g;
}

/* Wide padding and strides leave sources that no result reads, and tiles at odd offsets. */
static void a_nan_at_any_place_stays_in_its_windows(void **state)
{
    for (int i = 0; i < random_trials; i++) {
        rng r = rng_stream(seed, RNG_AUGMENT, (uint64_t)i);
        trial t = trial_create(&(conv_task){.geometry = draw_padded_geometry(&r),
                                            .pass = (pleat_pass)(i % 2),
                                            .layout = i / 2 % 3 ? LAYOUT_NHWC : LAYOUT_NCHW},
                               &r);
        const int source = i % 2 ? Y : X;
        int64_t pixel = 0;
        for (int axis = 0; axis < SPATIAL_AXES; axis++) {
            const int64_t size = t.sides[source].size[axis];
            pixel = pixel * size + clamp64(between(&r, -size / 2, size * 3 / 2), 0, size - 1);
        }
        t.values[source][pixel] = NAN;
        trial_solve(&t);
        hold_algorithms(&t, &r);
        trial_free(&t);
    }
}

/* Where the weights outweigh the tensors, the guard looks at those instead. */
static void few_outputs_spread_no_nan_through_the_padding(void **state)
{
    rng r = rng_stream(seed, RNG_SYNTHETIC, 0);
    for (pleat_pass pass = PLEAT_FORWARD; pass <= PLEAT_GRAD_WEIGHT; pass++) {
        const conv_task task = {.geometry = geometry_of("n=2,c=128,h=2,w=2,k=128,r=3,s=3,pad=1"),
                                .pass = pass};
        trial t = trial_create(&task, &r);
        t.values[pass == PLEAT_GRAD_WEIGHT ? Y : W][0] = INFINITY;
        trial_solve(&t);
        const conv_plan plan = plan_for(&t.task, "direct-unrolled");
        hold_to_bound(&t, &plan);
        trial_free(&t);
    }
}

static void the_zeros_around_a_band_spread_no_nan(void **state)
{
    rng r = rng_stream(seed, RNG_SYNTHETIC, 0);
    const conv_task task = {.geometry = geometry_of("n=1,c=4,h=101,w=64,k=4,r=3,s=3,pad=1"),
                            .pass = PLEAT_GRAD_WEIGHT,
                            .layout = LAYOUT_NCHW};
    trial t = trial_create(&task, &r);
    t.values[X][100 * 64 + 5] = NAN;
    t.values[Y][t.counts[Y] / 2 + 5] = INFINITY;
    trial_solve(&t);
    const conv_task band = nchw_slab_task(&t.task, 64 * KIB);
    assert_true(band.geometry.rows.out < 101);
    static variant_list list;
    list_all_variants(&band, &plain_context()->cpu, &list);
    for (int i = 0; i < list.count; i += 7) {
        const conv_plan plan = conv_plan_of(&plain_context()->cpu, &t.task, &band, &list.items[i]);
        hold_to_bound(&t, &plan);
    }
    trial_free(&t);
}

/* A border result whose window leaves that weight out is finite. Bands are cut both ways, lie
 * wholly in the padding, and end short of their size. */
static void a_weight_that_is_not_finite_spares_the_borders_of_bands(void **state)
{
    static const char *const problems[] = {"n=1,c=4,h=41,w=37,k=4,r=3,s=3,pad=1",
                                           "n=2,c=3,h=45,w=31,k=5,r=5,s=5,stride=2,pad=3x1x2x4",
                                           "n=1,c=16,h=26,w=9,k=16,r=3,s=3,pad=14x1x15x1,groups=16",
                                           "n=1,c=3,h=23,w=30,k=4,r=1,s=2,dilation=3,pad=2"};
    rng r = rng_stream(seed, RNG_SYNTHETIC, 0);
    for (int i = 0; i < 12 * COUNT_OF(problems); i++) {
        conv_task task = {.geometry = geometry_of(problems[i / 12]),
                          .pass = (pleat_pass)(i % 3),
                          .layout = LAYOUT_NCHW,
                          .arithmetic = i / 6 % 2 ? VALUES_BF16 : VALUES_FP32};
        task.packed_once = i % 2 && task.pass != PLEAT_GRAD_WEIGHT;
        trial t = trial_create(&task, &r);
        const int wild = task.pass == PLEAT_GRAD_WEIGHT ? Y : W;
        t.values[wild][0] = INFINITY;
        t.values[wild][t.counts[wild] - 1] = NAN;
        trial_solve(&t);
        const conv_task band = nchw_slab_task(&t.task, 4 * KIB);
        assert_true(result_side(&band).h < result_side(&task).h);
        static variant_list list;
        list_all_variants(&band, &plain_context()->cpu, &list);
        for (const conv_variant *v = list.items; v < list.items + list.count; v++) {
            if (v > list.items && v->algorithm == v[-1].algorithm && v->operands == v[-1].operands)
                continue;
            const conv_plan plan = conv_plan_of(&plain_context()->cpu, &t.task, &band, v);
            hold_to_bound(&t, &plan);
        }
        trial_free(&t);
    }
}

/* Equal terms round the same way again and again. */
static void long_sums_of_equal_terms_keep_the_bound(void **state)
{
    static const struct {
        const char *problem;
        pleat_pass pass;
        const char *algo;
    } sums[] = {{"n=16,c=1,h=200,w=200,k=1,r=2,s=2", PLEAT_GRAD_WEIGHT, "direct"},
                {"n=4,c=16,h=300,w=300,k=16,r=1,s=1", PLEAT_GRAD_WEIGHT, "direct"},
                {"n=2,c=16,h=300,w=300,k=16,r=3,s=3,groups=16", PLEAT_GRAD_WEIGHT, "direct"},
                {"n=1,c=1,h=2,w=300000,k=2,r=2,s=2", PLEAT_GRAD_WEIGHT, "direct"},
                {"n=1,c=2048,h=7,w=7,k=2,r=7,s=7", PLEAT_FORWARD, "direct"},
                {"n=1,c=16,h=1,w=1,k=260000,r=1,s=1", PLEAT_GRAD_INPUT, "direct-unrolled"}};
    rng r = rng_stream(seed, RNG_SYNTHETIC, 0);
    for (int i = 0; i < COUNT_OF(sums); i++) {
        const conv_task task = {.geometry = geometry_of(sums[i].problem), .pass = sums[i].pass};
        trial t = trial_create(&task, &r);
        for (int tensor = 0; tensor < 3; tensor++)
            for (int64_t j = 0; j < t.counts[tensor]; j++)
                t.values[tensor][j] = tensor == X ? 0.1 : 0.3;
        trial_solve(&t);
        for (const char *const *algo = (const char *[]){"auto", sums[i].algo, NULL}; *algo;
             algo++) {
            const conv_plan plan = plan_for(&t.task, *algo);
            hold_to_bound(&t, &plan);
        }
        trial_free(&t);
    }
}

/* Some places along each axis of a tensor: all, one, or a run. */
static range draw_places(rng *r, int64_t size)
{
    const int64_t kind = rng_below(r, 3), first = rng_below(r, size);
    return kind == 0 ? (range){0, size}
                     : (range){first, kind == 1 ? first + 1 : between(r, first + 1, size)};
}

typedef enum {
    SCALE,
    FILL,
    RECTIFY,
    OFFSET,
    THIN_OUT,
    SCATTER_SIZES,
    SCALE_PLANES,
    CHANGES
} change;

static double changed(change kind, double value, double amount, rng *r)
{
    return kind == SCALE           ? value * amount
           : kind == FILL          ? amount
           : kind == RECTIFY       ? fmax(value, 0)
           : kind == OFFSET        ? value + amount
           : kind == THIN_OUT      ? value * (draw_uniform(r) < 0.03)
           : kind == SCATTER_SIZES ? value * pow(10, 6 * draw_uniform(r) - 3)
                                   : value * amount;
}

/* Changes a box of one input, or every few of its columns. Most sizes are near where the guard must
 * start to act. */
static void spoil(trial *t, rng *r)
{
    static const char *const names[CHANGES] = {"scale",    "fill",    "rectify",     "offset",
                                               "thin out", "scatter", "scale planes"};
    static const double fills[] = {0, 0, 0, NAN, INFINITY, -3.3e38, 1e20, -9999};
    const int tensor = (int)((t->task.pass + between(r, 1, 2)) % 3);
    const tensor_side side = t->sides[tensor];
    enum { AXES = 2 + SPATIAL_AXES };
    const int64_t sizes[AXES] = {t->counts[tensor] / pixel_offset(side, 1, 0, 0), side.channels,
                                 side.d, side.h, side.w};
    const change kind = (change)rng_below(r, CHANGES);
    const bool everywhere = kind > FILL && rng_below(r, 2);
    range box[AXES];
    for (int axis = 0; axis < AXES; axis++)
        box[axis] = everywhere ? (range){0, sizes[axis]} : draw_places(r, sizes[axis]);
    double amount =
        kind == FILL ? fills[rng_below(r, COUNT_OF(fills))]
                     : pow(10, rng_below(r, 4) ? 5 * draw_uniform(r) : 20 * draw_uniform(r) - 10);
    const size_t length = strlen(t->story);
    snprintf(t->story + length, sizeof t->story - length,
             "%s %c[%d:%d, %d:%d, %d:%d, %d:%d, %d:%d] %.2g; ", names[kind], "yxw"[tensor],
             (int)box[0].first, (int)box[0].end, (int)box[1].first, (int)box[1].end,
             (int)box[2].first, (int)box[2].end, (int)box[3].first, (int)box[3].end,
             (int)box[4].first, (int)box[4].end, amount);
    const int scaled_axis = (int)rng_below(r, AXES), comb = (int)max64(between(r, -4, 4), 1);
    const uint64_t scales = rng_next(r);
    for (int64_t j = 0; j < t->counts[tensor]; j++) {
        const int64_t at[AXES] = {j / pixel_offset(side, 1, 0, 0),
                                  j / side_pixels(side) % side.channels,
                                  j / side.w / side.h % side.d, j / side.w % side.h, j % side.w};
        bool inside = (at[AXES - 1] - box[AXES - 1].first) % comb == 0;
        for (int axis = 0; axis < AXES; axis++)
            inside = inside && at[axis] >= box[axis].first && at[axis] < box[axis].end;
        if (kind == SCALE_PLANES) {
            rng own = rng_stream(scales, RNG_SYNTHETIC, (uint64_t)at[scaled_axis]);
            amount = pow(10, 6 * draw_uniform(&own) - 3);
        }
        if (inside)
            t->values[tensor][j] = changed(kind, t->values[tensor][j], amount, r);
    }
}

/* A signal, an image or a volume, of a size that the reference sums quickly. */
static conv_geometry draw_geometry(rng *r)
{
    static const int taps[] = {1, 2, 3, 3, 3, 3, 3, 4, 5, 7, 9},
                     channels[] = {1, 2, 3, 8, 16, 17, 24, 48},
                     first_axes[] = {AXIS_D, AXIS_D, AXIS_H, AXIS_H, AXIS_H, AXIS_H, AXIS_W};
    const int first = first_axes[rng_below(r, COUNT_OF(first_axes))],
              size = taps[rng_below(r, COUNT_OF(taps) - (first == AXIS_D ? 2 : 0))],
              kind = (int)rng_below(r, 8),
              groups = kind == 0   ? 16
                       : kind == 1 ? 2
                                   : 1,
              fewer = size > (first == AXIS_D ? 3 : 5) ? 4
                      : first == AXIS_D                ? 2
                                                       : 0,
              c = kind == 0 ? 1 : channels[rng_below(r, COUNT_OF(channels) - fewer)],
              k = kind == 0 ? 1 : channels[rng_below(r, COUNT_OF(channels) - 2)],
              stride = kind == 2 || kind == 3 ? (int)between(r, 2, 3) : 1,
              dilation = kind == 4 || kind == 5 ? (int)between(r, 2, 3) : 1;
    const bool wide = first == AXIS_W || (first == AXIS_H && size < 5 && rng_below(r, 16) == 0);
    const int64_t pad = rng_below(r, size / 2 * dilation + 2), reach = (size - 1) * dilation + 1;
    tensor_shape shape = image_shape((int64_t)c * groups, 1, 1);
    axis_window windows[SPATIAL_AXES] = {UNIT_WINDOW, UNIT_WINDOW};
    for (int axis = first; axis < SPATIAL_AXES; axis++) {
        windows[axis] = (axis_window){size, stride, dilation, pad, pad};
        shape.size[axis] = between(r, reach, max64(reach, wide ? 5 : first == AXIS_D ? 12 : 32));
    }
    shape.w += wide ? (first == AXIS_W ? 4500 : 700) : 0;
    conv_geometry g;
    ASSERT_OK(geometry_create(between(r, 1, wide || first == AXIS_D ? 2 : 4), shape,
                              (int64_t)k * groups, groups, windows, &g, &last_error));
    return g;
}

static conv_task draw_task(rng *r)
{
    conv_task task = {.geometry = draw_geometry(r),
                      .pass = (pleat_pass)rng_below(r, 3),
                      .layout = rng_below(r, 3) ? LAYOUT_NHWC : LAYOUT_NCHW,
                      .arithmetic = rng_below(r, 8) == 0 ? VALUES_BF16 : VALUES_FP32};
    task.packed_once = task.pass != PLEAT_GRAD_WEIGHT && rng_below(r, 3) == 0;
    if (task.arithmetic == VALUES_BF16 && task.pass == PLEAT_FORWARD &&
        task.layout == LAYOUT_NHWC && conv_takes_bf16(&plain_context()->cpu, &task.geometry))
        task.type = VALUES_BF16;
    return task;
}

static void the_bound_holds_for_random_shapes_and_sizes(void **state)
{
    int held = 0;
    for (int i = 0; i < random_trials; i++) {
        rng r = rng_stream(seed, RNG_SYNTHETIC, (uint64_t)i + 2);
        const conv_task task = draw_task(&r);
        trial t = trial_create(&task, &r);
        for (int64_t changes = between(&r, 1, 3); changes > 0; changes--)
            spoil(&t, &r);
        trial_solve(&t);
        if (task.pass != PLEAT_GRAD_WEIGHT && rng_below(&r, 3) == 0)
            trial_add_bias_and_relu(&t, &r);
        held += hold_algorithms(&t, &r);
        const conv_plan usual = plan_for(&t.task, "auto");
        hold_to_bound(&t, &usual);
        trial_free(&t);
    }
    assert_true(held > random_trials);
}

/* They have a guard of their own. */
static void trios_keep_the_bound_for_random_sizes(void **state)
{
    static const char *const problems[] = {"n=2,c=280,h=5,w=6,k=20,r=1,s=1",
                                           "n=3,c=12,h=29,w=20,k=24,r=1,s=1",
                                           "n=2,c=18,h=9,w=12,k=33,r=2,s=2,stride=2"};
    for (int i = 0; i < random_trials; i++) {
        rng r = rng_stream(seed, RNG_DROPOUT, (uint64_t)i);
        conv_task task = {.geometry = geometry_of(problems[rng_below(&r, COUNT_OF(problems))]),
                          .pass = (pleat_pass)(i % 3),
                          .layout = i % 2 ? LAYOUT_NHWC : LAYOUT_NCHW};
        task.packed_once = task.pass != PLEAT_GRAD_WEIGHT && rng_below(&r, 3) == 0;
        trial t = trial_create(&task, &r);
        for (int64_t changes = between(&r, 1, 3); changes > 0; changes--)
            spoil(&t, &r);
        trial_solve(&t);
        const conv_plan plan = plan_for(&t.task, "trios");
        hold_to_bound(&t, &plan);
        trial_free(&t);
    }
}

/* test_guard [TRIALS [SEED]] */
int main(int argc, char **argv)
{
    random_trials = argc > 1 ? (int)strtol(argv[1], NULL, 10) : random_trials;
    seed = argc > 2 ? strtoull(argv[2], NULL, 10) : seed;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_spike_and_a_nan_spoil_only_their_windows),
        cmocka_unit_test(ordinary_data_is_left_to_the_transforms),
        cmocka_unit_test(pruned_filters_are_judged_by_the_channels_that_they_read),
        cmocka_unit_test(a_fill_that_one_filter_masks_leaves_its_gradient_true),
        cmocka_unit_test(a_nan_at_any_place_stays_in_its_windows),
        cmocka_unit_test(few_outputs_spread_no_nan_through_the_padding),
        cmocka_unit_test(the_zeros_around_a_band_spread_no_nan),
        cmocka_unit_test(a_weight_that_is_not_finite_spares_the_borders_of_bands),
        cmocka_unit_test(long_sums_of_equal_terms_keep_the_bound),
        cmocka_unit_test(the_bound_holds_for_random_shapes_and_sizes),
        cmocka_unit_test(trios_keep_the_bound_for_random_sizes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
