/* <pleat/stop.h>, and the abandoning of parallel loops under it. */
#include <float.h>
#include <stdatomic.h>

#include "base/parallel.h"
#include "base/stop.h"
#include "support.h"

enum { THREADS = 3, ITEMS = 1000, LAST_ITEM = 10 };

static int64_t flag;
static atomic_int begun, ran_on;

static void wait_for_flag(const void *job, int64_t item, int thread)
{
    for (;;)
        parallel_poll();
}

/* Only a jump ends the inner loops. */
static void outer_task(const void *job, int64_t item, int thread)
{
    begun++;
    if (item < LAST_ITEM)
        return;
    __atomic_store_n(&flag, 1, __ATOMIC_RELAXED);
    parallel_for(THREADS, 2, wait_for_flag, NULL);
    ran_on++;
}

static void run_loops(void *user)
{
    parallel_for(THREADS, ITEMS, outer_task, NULL);
    ran_on++;
}

static void nothing_runs_after_an_abandoned_loop(void **state)
{
    for (int round = 0; round < 50; round++) {
        flag = 0;
        begun = 0;
        assert_false(stop_attempt(&flag, run_loops, NULL));
        assert_in_range(begun, LAST_ITEM + 1, LAST_ITEM + THREADS);
        assert_int_equal(ran_on, 0);
        assert_null(stop_attempt_flag());
    }
    volatile float tiny = FLT_MIN;
    tiny /= 2;
    assert_true(tiny * 2 == FLT_MIN); /* denormals are no longer flushed */
}

static void a_stopped_plan_runs_again(void **state)
{
    enum { SIZE = 2 * 16 * 20 * 20, WEIGHTS = 16 * 16 * 9 };
    static float first[SIZE], again[SIZE];
    pleat_context *context = test_context(THREADS, false);
    float *x = random_floats(SIZE, &(rng){1}), *w = random_floats(WEIGHTS, &(rng){2});
    pleat_conv_problem problem;
    pleat_conv_problem_init(&problem, sizeof problem);
    ASSERT_OK(pleat_conv_problem_parse("n=2,c=16,h=20,w=20,k=16,r=3,s=3,pad=1", &problem, NULL));
    pleat_conv_plan *plan;
    ASSERT_OK(pleat_conv_plan_create(context, &problem, PLEAT_FORWARD, NULL, &plan, &last_error));
    void *workspace = pleat_alloc(pleat_conv_plan_workspace(plan));

    flag = 0;
    pleat_watch_stop_flag(&flag);
    ASSERT_OK(pleat_conv_forward(plan, 2, x, w, NULL, first, workspace, &last_error));
    flag = 1;
    ASSERT_FAILS(pleat_conv_forward(plan, 2, x, w, NULL, again, workspace, &last_error),
                 PLEAT_ERROR_STOPPED, "stopped");
    pleat_watch_stop_flag(NULL);
    ASSERT_OK(pleat_conv_forward(plan, 2, x, w, NULL, again, workspace, &last_error));
    assert_memory_equal(first, again, sizeof first);

    pleat_free(workspace);
    pleat_conv_plan_destroy(plan);
    free(x);
    free(w);
    pleat_context_destroy(context);
}

static void a_stopped_predictor_runs_again(void **state)
{
    enum { IMAGES = 6 };
    static uint8_t pixels[IMAGES * TOY_PIXELS], labels[IMAGES];
    float first[IMAGES * 10], again[IMAGES * 10];
    draw_toy_images(IMAGES, 1, pixels, labels);
    pleat_array array = {sizeof array, pixels, "<c8", 4, {IMAGES, TOY_SIZE, TOY_SIZE, 1}};
    pleat_dataset *images;
    ASSERT_FAILS(pleat_dataset_from_array(&array, NULL, &images, &last_error), PLEAT_ERROR_ARGUMENT,
                 "not real numbers");
    array.dtype = "|u1";
    ASSERT_OK(pleat_dataset_from_array(&array, NULL, &images, &last_error));
    pleat_context *context = test_context(THREADS, false);
    pleat_model *model;
    pleat_predictor *predictor;
    ASSERT_OK(pleat_model_open(context, "lenet5", NULL, &model, &last_error));
    ASSERT_OK(pleat_predictor_create(context, model, 2, &predictor, &last_error));

    ASSERT_OK(pleat_predict(predictor, images, first, &last_error));
    flag = 1;
    pleat_watch_stop_flag(&flag);
    ASSERT_FAILS(pleat_predict(predictor, images, again, &last_error), PLEAT_ERROR_STOPPED,
                 "stopped");
    pleat_watch_stop_flag(NULL);
    ASSERT_OK(pleat_predict(predictor, images, again, &last_error));
    assert_memory_equal(first, again, sizeof first);

    pleat_predictor_destroy(predictor);
    pleat_model_destroy(model);
    pleat_dataset_destroy(images);
    pleat_context_destroy(context);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nothing_runs_after_an_abandoned_loop),
        cmocka_unit_test(a_stopped_plan_runs_again),
        cmocka_unit_test(a_stopped_predictor_runs_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
