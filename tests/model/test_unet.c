/* The plan of the built-in U-Net. */
#include "model/description.h"
#include "model/unet.h"
#include "support.h"

static unet_request for_masks(int64_t d, int64_t h, int64_t w)
{
    return (unet_request){.typical = {1, .size = {d, h, w}}, .outputs = 3, .upscale = {1, 1, 1}};
}

/* Also checks that the network's output fits its input. */
static unet_plan planned(unet_request request)
{
    const unet_plan plan = unet_plan_for(&request);
    text_buffer text = {0};
    text_append(&text, "pleat-model 2\n");
    describe_unet(&plan, &text);
    graph g;
    ASSERT_OK(description_parse(slice_of(text.chars), &(data_outline){0}, &g, &last_error));
    assert_int_equal(graph_output(&g).c, request.outputs);
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        assert_int_equal(graph_output(&g).size[axis],
                         plan.patch.size[axis] * request.upscale[axis]);
    graph_free(&g);
    free(text.chars);
    return plan;
}

static void assert_plan(unet_request request, const char *words)
{
    const unet_plan plan = planned(request);
    text_buffer text = {0};
    summarize_unet(&plan, &text);
    assert_string_equal(text.chars, words);
    free(text.chars);
}

static void small_volumes_are_covered_whole(void **state)
{
    assert_plan(for_masks(36, 50, 35), "3-D, patches of 40x56x40, 4 levels of 16, 32, 64, 128 "
                                       "channels, strides of 2x2x2, 2x2x2, 2x2x2");
}

static void thick_slices_wait_for_the_other_axes(void **state)
{
    unet_request request = for_masks(20, 320, 320);
    memcpy(request.spacing, (double[]){3.6, 0.625, 0.625}, sizeof request.spacing);
    assert_plan(request, "3-D, patches of 20x224x224, 6 levels of 16, 32, 64, 128, 256, 256 "
                         "channels, strides of 1x2x2, 1x2x2, 2x2x2, 2x2x2, 1x2x2");
    const unet_plan plan = planned(request);
    for (int i = 0; i < plan.levels; i++)
        assert_int_equal(plan.level[i].kernel[AXIS_D], i < 2 ? 1 : 3);
}

static void a_patch_that_is_asked_for_is_kept(void **state)
{
    unet_request request = for_masks(1, 500, 500);
    memcpy(request.patch, (int64_t[]){0, 100, 64}, sizeof request.patch);
    request.width = 8;
    assert_plan(
        request,
        "2-D, patches of 100x64, 4 levels of 8, 16, 32, 64 channels, strides of 2x2, 2x2, 1x2");
}

static void any_sizes_give_a_network_within_its_budget(void **state)
{
    static const int64_t sizes[] = {1, 2, 7, 33, 100, 513, 100000};
    static const double spacings[] = {0, 0.001, 0.7, 1, 5};
    rng r = {1};
    for (int round = 0; round < 200; round++) {
        unet_request request = for_masks(1, 1, 1);
        request.gives_image = round % 2;
        request.outputs = 1 + round % 3;
        for (int axis = 0; axis < SPATIAL_AXES; axis++) {
            request.typical.size[axis] = sizes[rng_below(&r, COUNT_OF(sizes))];
            request.spacing[axis] = spacings[rng_below(&r, COUNT_OF(spacings))];
            if (request.gives_image && (axis != AXIS_D || request.typical.d > 1))
                request.upscale[axis] = 1 + rng_below(&r, 3);
        }
        assert_in_range(shape_pixels(planned(request).patch), 1, 128 * 128 * 96);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(small_volumes_are_covered_whole),
        cmocka_unit_test(thick_slices_wait_for_the_other_axes),
        cmocka_unit_test(a_patch_that_is_asked_for_is_kept),
        cmocka_unit_test(any_sizes_give_a_network_within_its_budget),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
