/* With default settings a CPU measures nothing, so the same command gives the same bits. */
#include "backend/context.h"
#include "data_files.h"
#include "shell.h"

#define CACHED "export PLEAT_CACHE_DIR=cache; "
#define TRAIN "$P train resnet20 --data toys --steps 2 --batch 8 --threads 2 --seed 3"

static int set_up(void **state)
{
    if (enter_scratch_folder(state))
        return -1;
    write_toy_folder("toys", 16, 4);
    const uint8_t grey[16 * 16] = {0, 50, 100, 200};
    write_jpeg("a.jpg", 16, 16, (jpeg_style){.given = JCS_GRAYSCALE, .stored = JCS_GRAYSCALE},
               grey);
    return 0;
}

static void assert_nothing_was_measured(void)
{
    ASSERT_CONTAINS(err, "the cost model's cheapest");
    assert_null(strstr(err, "best of"));
    succeed("test ! -e cache");
}

static void training_twice_gives_the_same_bits(void **state)
{
    succeed(CACHED TRAIN " --out first --verbose");
    assert_nothing_was_measured();
    succeed(CACHED TRAIN " --out second && cmp first second");
}

static void no_number_of_photos_waits_for_tuning(void **state)
{
    succeed(TRAIN " --out model");
    succeed(CACHED "for photos in a.jpg 'a.jpg a.jpg' 'a.jpg a.jpg a.jpg'; do "
                   "$P predict model $photos --verbose || exit; done");
    assert_nothing_was_measured();
}

static void tune_measures_and_later_runs_take_its_choices(void **state)
{
#define PROBLEM " n=1,c=8,h=12,w=12,k=8,r=3,s=3 --threads 1 --verbose"
    succeed("PLEAT_CACHE_DIR=tuned $P tune" PROBLEM);
    ASSERT_CONTAINS(err, "best of");
    succeed("PLEAT_CACHE_DIR=tuned $P bench --seconds 0" PROBLEM);
    ASSERT_CONTAINS(err, "won an earlier tuning");
}

static void the_library_measures_only_when_asked(void **state)
{
    pleat_context_options options;
    pleat_context_options_init(&options, sizeof options);
    pleat_context *context;
    ASSERT_OK(pleat_context_create(&options, &context, &last_error));
    ASSERT_NEAR(context->tune_seconds, 0, 0);
    pleat_context_destroy(context);
    options.tune_seconds = -2;
    assert_int_equal(pleat_context_create(&options, &context, &last_error), PLEAT_ERROR_ARGUMENT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(training_twice_gives_the_same_bits),
        cmocka_unit_test(no_number_of_photos_waits_for_tuning),
        cmocka_unit_test(tune_measures_and_later_runs_take_its_choices),
        cmocka_unit_test(the_library_measures_only_when_asked),
    };
    return cmocka_run_group_tests(tests, set_up, leave_shell_folder);
}
