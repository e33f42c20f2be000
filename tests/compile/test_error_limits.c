/* Which layers of a deep network may use the largest Winograd tiles. */
#include "compile/error_limits.h"
#include "model/model.h"
#include "support.h"

enum { DEPTH = 24, OF_LARGEST_TILES = 37 };

/* For node `place` of a chain of convolutions, with or without a shortcut around each. */
static double limit_of(int place, bool has_shortcuts, bool has_pixels)
{
    text_buffer text = {0};
    text_append(&text, "pleat-model 2\ninput 2x4x4\nconv n0 filters=2 kernel=1\n");
    for (int i = 0; i < DEPTH; i++) {
        text_append(&text, "conv c%d filters=2 kernel=1\n", i);
        if (has_shortcuts)
            text_append(&text, "add n%d from=n%d,c%d\n", i + 1, i, i);
    }
    pleat_model *model;
    ASSERT_OK(pleat_model_parse(plain_context(), text.chars, NULL, &model, &last_error));
    later_products later;
    count_later_products(&model->graph, &later);
    pleat_model_destroy(model);
    free(text.chars);
    return error_limit(&later, place, has_pixels);
}

static void only_the_first_layers_of_a_plain_classifier_are_limited(void **state)
{
    assert_true(limit_of(1, false, false) < OF_LARGEST_TILES);
    assert_true(limit_of(DEPTH, false, false) > OF_LARGEST_TILES);
}

static void shortcuts_lift_the_limit_unless_the_output_has_pixels(void **state)
{
    assert_true(limit_of(1, true, false) > OF_LARGEST_TILES);
    assert_true(limit_of(1, true, true) < OF_LARGEST_TILES);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_first_layers_of_a_plain_classifier_are_limited),
        cmocka_unit_test(shortcuts_lift_the_limit_unless_the_output_has_pixels),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
