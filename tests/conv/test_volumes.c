/* A geometry with depth is sized, named and bounded like any other. */
#include "conv/bounds.h"
#include "reference_conv.h"
#include "support.h"

static conv_geometry volume_of(tensor_shape input, axis_window in_depth, axis_window in_plane)
{
    conv_geometry g;
    ASSERT_OK(geometry_create(2, input, 6, 1, (axis_window[]){in_depth, in_plane, in_plane}, &g,
                              &last_error));
    return g;
}

static const tensor_shape volume = {4, .size = {5, 9, 8}};
static const axis_window three = {3, 1, 1, 1, 1}, strided = {3, 2, 1, 1, 1};

static void sizes_and_text_cover_every_axis(void **state)
{
    const conv_geometry g = volume_of(volume, three, strided);
    assert_true(same_shape(geometry_x_shape(&g), volume));
    assert_true(same_shape(geometry_y_shape(&g), (tensor_shape){6, .size = {5, 5, 4}}));
    assert_int_equal(geometry_w_size(&g), 6 * 4 * 27);
    ASSERT_NEAR(geometry_multiplies(&g), 2 * 100 * 6 * 4 * 27, 0);
    const geometry_text text = geometry_format(&g);
    assert_string_equal(text.chars, "n=2,c=4,d=5,h=9,w=8,k=6,t=3,r=3,s=3,stride=1x2x2,pad=1");
}

static void a_stride_in_depth_leaves_an_image_an_image(void **state)
{
    const conv_geometry g = volume_of(image_shape(4, 9, 8), (axis_window){1, 2, 3, 0, 0}, three),
                        plain = geometry_of("n=2,c=4,h=9,w=8,k=6,r=3,s=3,pad=1");
    assert_memory_equal(&g, &plain, sizeof g);
}

static void bad_depths_are_named(void **state)
{
    static const struct {
        tensor_shape input;
        axis_window window;
        const char *message;
    } cases[] = {
        {{4, .size = {2, 9, 8}}, {3, 1, 1, 0, 0}, "the filter spans 3 planes"},
        {{4, .size = {0, 9, 8}}, {1, 1, 1, 0, 0}, "d is 0"},
        {{4, .size = {5, 9, 8}}, {0, 1, 1, 0, 0}, "t is 0"},
        {{4, .size = {1 << 20, 1 << 20, 1 << 20}}, {1, 1, 1, 0, 0}, "too large"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        conv_geometry g;
        assert_int_equal(geometry_create(1, cases[i].input, 1, 1,
                                         (axis_window[]){cases[i].window, three, three}, &g,
                                         &last_error),
                         PLEAT_ERROR_ARGUMENT);
        ASSERT_CONTAINS(last_error.message, cases[i].message);
    }
}

/* With ones for x and w, each result is the number of its terms that are not padding. */
static void the_bound_counts_the_multiplies_of_the_definition(void **state)
{
    const conv_geometry g = volume_of(volume, (axis_window){3, 2, 2, 2, 1}, strided);
    const int64_t x_size = g.n * geometry_x_size(&g), y_size = g.n * geometry_y_size(&g);
    double *ones = calloc((size_t)x_size, sizeof *ones), *y = calloc((size_t)y_size, sizeof *y);
    assert_true(geometry_w_size(&g) <= x_size);
    for (int64_t i = 0; i < x_size; i++)
        ones[i] = 1;
    reference_conv(&g, PLEAT_FORWARD, ones, ones, NULL, y);
    double terms = 0;
    for (int64_t i = 0; i < y_size; i++)
        terms += y[i];
    ASSERT_NEAR(conv_work_of(&g).multiplies, terms, 0);
    free(ones);
    free(y);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_and_text_cover_every_axis),
        cmocka_unit_test(a_stride_in_depth_leaves_an_image_an_image),
        cmocka_unit_test(bad_depths_are_named),
        cmocka_unit_test(the_bound_counts_the_multiplies_of_the_definition),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
