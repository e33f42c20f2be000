/* Blended windows against plain sums in fp64, and exact tiles against the whole image. With the
 * argument "device", one of each on a GPU. */
#include <math.h>
#include <stdio.h>

#include "gpu_support.h"
#include "infer/windows/sweep.h"

#define NORMED_VOLUME                                                                \
    "input 2x8x8x8\nconv filters=4 kernel=3 pad=1\ninstancenorm\nleaky_relu skip\n"  \
    "conv filters=4 kernel=2 stride=2\nconv_transpose filters=4 kernel=2 stride=2\n" \
    "relu up\nconcat from=up,skip\nconv filters=3 kernel=1\n"
#define NORMED_IMAGE "input 3x12x10\nconv filters=2 kernel=3 pad=1\ninstancenorm\n"
#define LOCAL_UNET                                                                              \
    "input 2x16x16\nconv filters=4 kernel=3 pad=1\nrelu first\nmaxpool kernel=2\n"              \
    "conv filters=4 kernel=3 pad=1\nbatchnorm second\nconv filters=4 kernel=3 stride=2 pad=1\n" \
    "conv_transpose up2 filters=4 kernel=4 stride=2 pad=1\nadd from=up2,second\n"               \
    "resize up1 scale=2 mode=linear\nconcat from=up1,first\nconv filters=3 kernel=3 pad=1\n"

static pleat_context *context;

static pleat_model *open_net(const char *layers)
{
    char text[1024];
    snprintf(text, sizeof text, "pleat-model 2\n%s", layers);
    pleat_model *model;
    ASSERT_OK(pleat_model_parse(context, text, NULL, &model, &last_error));
    rng r = rng_stream(1, RNG_WEIGHTS, 0);
    /* With biases of 0, a pixel of padding could pass for a real one. */
    for (const node *n = model->graph.nodes; n < model->graph.nodes + model->graph.count; n++)
        if (n->param_count > BIAS)
            rng_fill_uniform(&r, 0.5F, model->weights + n->params[BIAS].offset,
                             n->params[BIAS].size);
    return model;
}

static pleat_tensor random_tensor(const pleat_model *model, int64_t samples, tensor_shape shape)
{
    node input = model->graph.nodes[0];
    input.shape = shape;
    rng r = rng_stream(2, RNG_WEIGHTS, 0);
    pleat_tensor t = {.shape = {samples}, random_floats(samples * shape_values(shape), &r)};
    t.rank = 1 + node_sizes(&input, false, t.shape + 1);
    return t;
}

static pleat_tensor run_raw(const pleat_model *model, const pleat_window_options *options,
                            const pleat_tensor *input, pleat_windows_info *info)
{
    pleat_windows *w;
    pleat_tensor logits;
    ASSERT_OK(pleat_windows_create(context, model, options, &w, &last_error));
    ASSERT_OK(pleat_windows_predict_raw(w, input, &logits, &last_error));
    *info = *pleat_windows_get_info(w);
    pleat_windows_destroy(w);
    return logits;
}

typedef struct {
    int64_t at[SPATIAL_AXES];
} place;

static place place_of(int64_t pixel, const int64_t *sizes)
{
    return (place){{pixel / (sizes[1] * sizes[2]), pixel / sizes[2] % sizes[1], pixel % sizes[2]}};
}

/* Where a pixel of a flipped box that starts at `start` lies in the whole; -1 outside it. */
static int64_t pixel_in(tensor_shape whole, tensor_shape box, place start, unsigned flips,
                        int64_t i)
{
    const place p = place_of(i, box.size);
    int64_t pixel = 0;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        const int64_t at =
            start.at[axis] + (flips >> axis & 1 ? box.size[axis] - 1 - p.at[axis] : p.at[axis]);
        if (at < 0 || at >= whole.size[axis])
            return -1;
        pixel = pixel * whole.size[axis] + at;
    }
    return pixel;
}

typedef struct {
    graph graph; /* at the size of a window */
    engine engine;
    tensor_shape whole, result;
    const float *input;
    double *sums, *weights;
} reference;

static void add_window(reference *r, place start, unsigned flips)
{
    const tensor_shape patch = r->graph.nodes[0].shape, output = graph_output(&r->graph);
    float *x = memory_zeroed(shape_values(patch), sizeof(float)),
          *y = floats_alloc(shape_values(output));
    for (int64_t i = 0; i < shape_pixels(patch); i++) {
        const int64_t pixel = pixel_in(r->whole, patch, start, flips, i);
        for (int64_t c = 0; c < patch.c && pixel >= 0; c++)
            x[c * shape_pixels(patch) + i] = r->input[c * shape_pixels(r->whole) + pixel];
    }
    engine_step(
        &r->engine, schedule_forward,
        &(step_work){.samples = {1, (const float *[]){x}}, .outputs = (float *[MAX_OUTPUTS]){y}});
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        start.at[axis] *= output.size[axis] / patch.size[axis];
    for (int64_t i = 0; i < shape_pixels(output); i++) {
        const int64_t pixel = pixel_in(r->result, output, start, flips, i);
        double weight = 1;
        for (int axis = 0; axis < SPATIAL_AXES && pixel >= 0; axis++) {
            const double size = (double)output.size[axis], sigma = size / 8;
            weight *= exp(-pow((double)place_of(i, output.size).at[axis] - (size - 1) / 2, 2) /
                          (2 * sigma * sigma));
        }
        for (int64_t c = 0; c < output.c && pixel >= 0; c++) {
            r->sums[c * shape_pixels(r->result) + pixel] +=
                weight * y[c * shape_pixels(output) + i];
            r->weights[c * shape_pixels(r->result) + pixel] += weight;
        }
    }
    free(x);
    free(y);
}

/* Checks one sample's logits against nnU-Net's rule, written out. Returns how many windows it has.
 */
static int64_t check_blend(const pleat_model *model, tensor_shape patch, double overlap,
                           bool mirror, tensor_shape whole, const float *input, const float *logits)
{
    reference r = {.whole = whole, .input = input};
    ASSERT_OK(graph_resize(&model->graph, model->split, patch, &r.graph, &last_error));
    ASSERT_OK(engine_create(plain_context(), &r.graph, model->weights, &(engine_setup){.batch = 1},
                            &r.engine, &last_error));
    r.result = graph_output(&r.graph);
    int64_t counts[SPATIAL_AXES];
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        const double spare = (double)(whole.size[axis] - patch.size[axis]);
        r.result.size[axis] = r.result.size[axis] / patch.size[axis] * whole.size[axis];
        counts[axis] =
            1 + (int64_t)fmax(ceil(spare / ((1 - overlap) * (double)patch.size[axis])), 0);
    }
    r.sums = memory_zeroed(shape_values(r.result), sizeof(double));
    r.weights = memory_zeroed(shape_values(r.result), sizeof(double));
    for (int64_t i = 0; i < counts[0] * counts[1] * counts[2]; i++) {
        place start = place_of(i, counts);
        for (int axis = 0; axis < SPATIAL_AXES; axis++) {
            const int64_t spare = whole.size[axis] - patch.size[axis];
            start.at[axis] =
                spare <= 0 ? spare / 2
                           : lrint((double)(start.at[axis] * spare) / (double)(counts[axis] - 1));
        }
        for (unsigned flips = 0; flips < (mirror ? 8 : 1); flips++)
            add_window(&r, start, flips);
    }
    for (int64_t i = 0; i < shape_values(r.result); i++)
        ASSERT_NEAR(logits[i], r.sums[i] / r.weights[i], 2e-5);
    free(r.sums);
    free(r.weights);
    engine_free(&r.engine);
    graph_free(&r.graph);
    return counts[0] * counts[1] * counts[2];
}

static pleat_window_options options_with(const int64_t patch[SPATIAL_AXES])
{
    pleat_window_options options = default_window_options();
    memcpy(options.patch, patch, sizeof options.patch);
    return options;
}

static void try_blend(const char *layers, tensor_shape patch, tensor_shape whole, double overlap,
                      bool mirror)
{
    enum { SAMPLES = 2 };
    pleat_model *model = open_net(layers);
    pleat_window_options options = options_with(patch.size);
    options.overlap = overlap;
    options.mirror = mirror;
    pleat_windows_info info;
    const pleat_tensor input = random_tensor(model, SAMPLES, whole),
                       logits = run_raw(model, &options, &input, &info);
    assert_int_equal(logits.rank, input.rank);
    int64_t windows = 0;
    for (int64_t i = 0; i < SAMPLES; i++)
        windows += check_blend(model, patch, overlap, mirror, whole,
                               input.values + i * shape_values(whole),
                               logits.values + i * shape_values(shape_of_sizes(info.shape, 4)));
    assert_int_equal(info.windows, windows);
    assert_false(info.is_exact);
    free(input.values);
    free(logits.values);
    pleat_model_destroy(model);
}

static tensor_shape volume(int64_t c, int64_t d, int64_t h, int64_t w)
{
    return (tensor_shape){c, .size = {d, h, w}};
}

static void volumes_are_blended(void **state)
{
    /* 5 and 7 spare pixels over two steps are ties, which go down and up. */
    try_blend(NORMED_VOLUME, volume(2, 8, 8, 8), volume(2, 13, 15, 19), 0.5, false);
    try_blend(NORMED_VOLUME, volume(2, 4, 6, 10), volume(2, 9, 3, 7), 0.5, true);
    try_blend(NORMED_VOLUME, volume(2, 8, 4, 6), volume(2, 16, 9, 6), 0, false);
    try_blend(NORMED_VOLUME, volume(2, 8, 4, 4), volume(2, 15, 7, 5), 0.75, false);
}

static void images_and_signals_are_blended(void **state)
{
    try_blend(NORMED_IMAGE, image_shape(3, 12, 10), image_shape(3, 31, 24), 0.5, true);
    try_blend(NORMED_IMAGE, image_shape(3, 40, 9), image_shape(3, 7, 30), 0.25, true);
    try_blend("input 1x8x8\nconv filters=6 kernel=3 pad=1\ndepth_to_space block=2x3\n",
              image_shape(1, 8, 8), image_shape(1, 5, 21), 0.5, true);
    try_blend("input 2x16\nconv filters=2 kernel=5 pad=2\n", image_shape(2, 1, 16),
              image_shape(2, 1, 50), 0.5, true);
    /* A window lies across several bands of rows. */
    try_blend("input 1x16x512\nconv filters=32 kernel=1\ninstancenorm\n", image_shape(1, 16, 512),
              image_shape(1, 27, 700), 0.5, false);
}

/* Bands have 63 rows here. The limits leave room for all of them, some, and one. */
static void sums_in_a_file_change_no_bit(void **state)
{
    pleat_model *model = open_net("input 1x8x24x128\nconv filters=16 kernel=1\ninstancenorm\n");
    pleat_window_options options = options_with((int64_t[]){8, 24, 128});
    pleat_windows_info info;
    const pleat_tensor input = random_tensor(model, 1, volume(1, 14, 140, 130)),
                       expected = run_raw(model, &options, &input, &info);
    for (options.memory_limit = 8 * MIB; options.memory_limit > 0; options.memory_limit >>= 23) {
        const pleat_tensor logits = run_raw(model, &options, &input, &info);
        assert_memory_equal(logits.values, expected.values, sizeof(float) * 16 * 14 * 140 * 130);
        free(logits.values);
    }
    free(input.values);
    free(expected.values);
    pleat_model_destroy(model);
}

static void channels_may_come_last(void **state)
{
    enum { C = 3, K = 2, PIXELS = 20 * 17 };
    pleat_model *first = open_net(NORMED_IMAGE),
                *last = open_net("input 3x12x10 channels_last=yes\nconv filters=2 kernel=3 pad=1\n"
                                 "instancenorm\noutput y channels_last=yes\n");
    pleat_window_options options = options_with((int64_t[]){0, 12, 10});
    options.mirror = 1;
    pleat_windows_info info;
    float pixels[PIXELS * C];
    const pleat_tensor planes = random_tensor(first, 1, image_shape(C, 20, 17));
    for (int i = 0; i < PIXELS * C; i++)
        pixels[i] = planes.values[i % C * PIXELS + i / C];
    const pleat_tensor expected = run_raw(first, &options, &planes, &info),
                       logits = run_raw(last, &options, &(pleat_tensor){4, {1, 20, 17, C}, pixels},
                                        &info);
    assert_int_equal(logits.shape[3], K);
    for (int i = 0; i < PIXELS * K; i++)
        assert_true(logits.values[i] == expected.values[i % K * PIXELS + i / K]);
    free(planes.values);
    free(expected.values);
    free(logits.values);
    pleat_model_destroy(first);
    pleat_model_destroy(last);
}

typedef struct {
    tensor_shape shape, result;
    const float *input;
    float *output;
} arrays;

static pleat_status read_region(void *user, tensor_region region, float *to, pleat_error *error)
{
    const arrays *a = user;
    const tensor_shape box = region_shape(region);
    const place start = {{region.axes[0].first, region.axes[1].first, region.axes[2].first}};
    for (int64_t i = 0; i < shape_values(box); i++)
        to[i] = a->input[i / shape_pixels(box) * shape_pixels(a->shape) +
                         pixel_in(a->shape, box, start, 0, i % shape_pixels(box))];
    return PLEAT_OK;
}

static pleat_status add_rows(void *user, int64_t plane, range rows, const float *values,
                             pleat_error *error)
{
    const arrays *a = user;
    const tensor_shape s = a->result;
    for (int64_t i = 0; i < range_size(rows) * s.w * s.c; i++)
        a->output[i % s.c * shape_pixels(s) + (plane * s.h + rows.first) * s.w + i / s.c] +=
            values[i];
    return PLEAT_OK;
}

/* One window of the padded size is the whole image. */
static void try_tiles(const char *layers, tensor_shape whole, int64_t side, bool mirror)
{
    pleat_model *model = open_net(layers);
    pleat_window_options options = options_with((int64_t[]){whole.d > 1 ? side : 0, side, side});
    options.mirror = mirror;
    options.memory_limit = 16 * KIB;
    pleat_windows *w;
    window_plan plan;
    ASSERT_OK(windows_create(context, model, &options, &w, &last_error));
    ASSERT_OK(plan_windows(w, whole, FOR_SCAN, &plan, &last_error));
    const pleat_tensor input = random_tensor(model, 1, whole);
    arrays a = {whole, plan.result, input.values,
                memory_zeroed(shape_values(plan.result), sizeof(float))};
    ASSERT_OK(sweep_windows(w, &plan, &(window_source){whole, .read = read_region, .user = &a},
                            &(band_sink){add_rows, &a}, 0, &last_error));
    assert_true(w->info.is_exact && w->info.windows >= 4);
    check_blend(model, whole, 0, mirror, whole, input.values, a.output);
    free(input.values);
    free(a.output);
    windows_destroy(w);
    pleat_model_destroy(model);
}

static void tiles_equal_the_whole_image(void **state)
{
    try_tiles(LOCAL_UNET, image_shape(2, 100, 84), 48, false);
    try_tiles(LOCAL_UNET, image_shape(2, 60, 72), 52, true);
    try_tiles("input 1x9x9\nconv filters=8 kernel=5x3 pad=4x2 dilation=2\ntanh\n"
              "conv filters=9 kernel=3 pad=1\ndepth_to_space block=3\n",
              image_shape(1, 37, 41), 16, true);
    try_tiles("input 1x9x9\npad pad=2x0x0x2 mode=reflect\nconv filters=2 kernel=3\nlayernorm\n"
              "conv filters=2 kernel=3 pad=0x2x2x0\n",
              image_shape(1, 23, 30), 9, false);
    try_tiles("input 1x8x8\nconv filters=2 kernel=3 stride=2 pad=1\nresize size=8x8 mode=cubic\n",
              image_shape(1, 46, 38), 20, false);
    /* It takes odd sizes only. */
    try_tiles("input 1x9x9\nconv filters=2 kernel=3 stride=2 pad=1\n"
              "conv_transpose filters=1 kernel=3 stride=2 pad=1\n",
              image_shape(1, 31, 27), 12, true);
    try_tiles("input 1x8x8x8\nconv filters=2 kernel=3 stride=1x2x2 pad=1\n"
              "conv_transpose filters=2 kernel=1x2x2 stride=1x2x2\n",
              volume(1, 17, 14, 22), 10, true);
}

static void random_networks_are_tiled_exactly(void **state)
{
    static const char *const downs[] = {"maxpool kernel=2",
                                        "avgpool kernel=3 stride=2 pad=1 count_pad=no",
                                        "conv filters=2 kernel=1 stride=2",
                                        "conv filters=2 kernel=4 stride=2 pad=1",
                                        "space_to_depth block=2",
                                        "resize scale=0.5 mode=linear antialias=yes"};
    static const char *const ups[] = {
        "resize scale=2 coordinates=asymmetric rounding=floor", "resize scale=2 mode=linear",
        "conv_transpose filters=2 kernel=3 stride=2 pad=1 output_pad=1",
        "conv filters=4 kernel=3 pad=1\ndepth_to_space block=2"};
    static const char *const middles[] = {"conv filters=2 kernel=3 pad=1", "silu",
                                          "conv filters=2 kernel=2 pad=0x1x1x0",
                                          "pad pad=1 mode=edge\nconv filters=2 kernel=3"};
    rng r = rng_stream(3, RNG_WEIGHTS, 0);
    for (int trial = 0; trial < 24; trial++) {
        char layers[512];
        const char *parts[] = {downs[trial % 6],        middles[rng_below(&r, 4)],
                               downs[rng_below(&r, 6)], middles[trial / 6],
                               ups[rng_below(&r, 4)],   ups[trial % 4]};
        snprintf(layers, sizeof layers, "input 1x16x16\n%s\n%s\n%s\n%s\n%s\n%s\n", parts[0],
                 parts[1], parts[2], parts[3], parts[4], parts[5]);
        try_tiles(layers, image_shape(1, 64 + 4 * (trial % 5), 76), 52, false);
    }
}

static void only_local_networks_are_tiled(void **state)
{
    static const char *const global[] = {
        "instancenorm",
        "groupnorm groups=1",
        "global_avgpool gate\nmul from=gate,input",
        "pad pad=1 mode=wrap\nconv filters=1 kernel=3",
        "softmax axis=w",
        "maxpool kernel=2\nresize scale=2 mode=linear coordinates=align_corners",
        "resize scale=1.5\nresize size=8x8",
        "slice axis=h reverse=yes",
        "adaptive_avgpool size=2\nresize size=8x8"};
    for (int i = 0; i < COUNT_OF(global); i++) {
        char layers[256];
        snprintf(layers, sizeof layers, "input 2x8x8\n%s\n", global[i]);
        pleat_model *model = open_net(layers);
        network_reach reach;
        ASSERT_OK(find_reach(&model->graph, &reach, &last_error));
        if (reach.is_local)
            fail_msg("this passes for local: %s", global[i]);
        pleat_model_destroy(model);
    }
}

static void without_a_patch_raw_logits_are_those_of_the_whole(void **state)
{
    const struct {
        const char *layers;
        tensor_shape whole;
        bool is_exact;
    } cases[] = {{NORMED_IMAGE, image_shape(3, 30, 21), false},
                 {"input 1x8x8\nconv filters=1 kernel=3 pad=1\n", image_shape(1, 9, 900), true}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        pleat_model *model = open_net(cases[i].layers);
        pleat_windows_info info;
        const pleat_tensor input = random_tensor(model, 1, cases[i].whole),
                           logits = run_raw(model, NULL, &input, &info);
        assert_int_equal(info.is_exact, cases[i].is_exact);
        assert_int_equal(info.windows > 1, cases[i].is_exact);
        check_blend(model, cases[i].whole, 0, false, cases[i].whole, input.values, logits.values);
        free(input.values);
        free(logits.values);
        pleat_model_destroy(model);
    }
}

static int stop_at_five(void *calls, int64_t done, int64_t total)
{
    ++*(int *)calls;
    return done >= 5;
}

static void expect_refusal(const char *layers, pleat_window_options options, pleat_tensor input,
                           pleat_status status, const char *words)
{
    static float zeros[3 * 40 * 40];
    pleat_model *model = open_net(layers);
    pleat_windows *w;
    pleat_tensor logits = {0};
    input.values = zeros;
    pleat_status outcome = pleat_windows_create(context, model, &options, &w, &last_error);
    if (outcome == PLEAT_OK)
        outcome = pleat_windows_predict_raw(w, &input, &logits, &last_error);
    ASSERT_FAILS(outcome, status, words);
    assert_null(logits.values);
    pleat_windows_destroy(w);
    pleat_model_destroy(model);
}

static void what_cannot_work_is_refused(void **state)
{
    const pleat_tensor colour = {4, {1, 3, 40, 40}, NULL}, two = {4, {1, 2, 40, 40}, NULL};
    pleat_window_options options = options_with((int64_t[]){0, 18, 18});
    expect_refusal(LOCAL_UNET, options, two, PLEAT_ERROR_ARGUMENT, "in steps of 4x4");
    expect_refusal(NORMED_IMAGE, options, two, PLEAT_ERROR_DATA, "NCHW with 3 channels");
    expect_refusal("input 3x8x8\nconv filters=1 kernel=3\n", options, colour,
                   PLEAT_ERROR_UNSUPPORTED, "turns 3x18x18 into 1x16x16");
    expect_refusal("input 3x8x8\ndense outputs=4\n", options, colour, PLEAT_ERROR_DATA,
                   "give a map");
    expect_refusal(NORMED_IMAGE, options_with((int64_t[]){4, 8, 8}), colour, PLEAT_ERROR_ARGUMENT,
                   "is 2-D");
    int calls = 0;
    options.progress = stop_at_five;
    options.user = &calls;
    expect_refusal(NORMED_IMAGE, options, colour, PLEAT_ERROR_STOPPED, "stopped");
    assert_in_range(calls, 2, 6);
    options.overlap = NAN;
    expect_refusal(NORMED_IMAGE, options, colour, PLEAT_ERROR_ARGUMENT, "overlap");
}

static void a_gpu_blends_and_tiles(void **state)
{
    try_blend(NORMED_IMAGE, image_shape(3, 12, 10), image_shape(3, 20, 17), 0.5, true);
    try_tiles("input 3x8x8\nconv filters=2 kernel=3 pad=1\n", image_shape(3, 20, 17), 12, false);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest on_device[] = {cmocka_unit_test(a_gpu_blends_and_tiles)};
    if (argc > 1) {
        if (device_is_missing())
            return 77;
        context = device_context();
        return cmocka_run_group_tests(on_device, NULL, NULL);
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(volumes_are_blended),
        cmocka_unit_test(images_and_signals_are_blended),
        cmocka_unit_test(sums_in_a_file_change_no_bit),
        cmocka_unit_test(channels_may_come_last),
        cmocka_unit_test(tiles_equal_the_whole_image),
        cmocka_unit_test(random_networks_are_tiled_exactly),
        cmocka_unit_test(only_local_networks_are_tiled),
        cmocka_unit_test(without_a_patch_raw_logits_are_those_of_the_whole),
        cmocka_unit_test(what_cannot_work_is_refused),
    };
    context = test_context(3, false);
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    pleat_context_destroy(context);
    return failures;
}
