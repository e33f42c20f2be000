/* Which epoch a run keeps, when it runs out of patience, and that no stop changes either. */
#include "model/model.h"
#include "support.h"

enum { IMAGES = 24, EPOCH_STEPS = 3, EPOCHS = 6, STEPS = EPOCHS * EPOCH_STEPS, MOST_FLOATS = 4096 };

#define NETWORK \
    "pleat-model 1\nconv filters=2 kernel=4 stride=4\nbatchnorm\nrelu\ndense outputs=classes"

static uint8_t pixels[IMAGES * TOY_PIXELS];
static pleat_dataset *data;

/* A run whose scores are made up. The third epoch ties with the second, at a lower loss. */
static const double accuracies[EPOCHS] = {0.2, 0.7, 0.7, 0.5, 0.7, 0.6},
                    losses[EPOCHS] = {1, 0.9, 0.8, 0.1, 0.8, 0.2};

typedef struct {
    pleat_model *model;
    pleat_train_options options;
    pleat_evaluation score;
    int64_t stop_at;      /* a step, or 0 */
    bool stops_the_score; /* of that step */
    float weights[STEPS + 1][MOST_FLOATS];
} trial;

static const pleat_evaluation *score(void *user)
{
    trial *t = user;
    const int64_t step = t->model->info.step, epoch = (step - 1) / EPOCH_STEPS;
    t->score =
        (pleat_evaluation){.task = PLEAT_TASK_CLASSIFY, .samples = 10, .loss = losses[epoch]};
    t->score.accuracy = step % EPOCH_STEPS != 0 ? 1 : accuracies[epoch];
    return t->stops_the_score && step == t->stop_at ? NULL : &t->score;
}

static int after_step(void *user, const pleat_progress *p)
{
    trial *t = user;
    floats_copy(t->weights[p->step], t->model->weights, t->model->graph.arena_floats);
    return p->step == t->stop_at;
}

static trial *start(const char *checkpoint)
{
    trial *t = calloc(1, sizeof *t);
    const pleat_model_options o = {sizeof o, data, .checkpoint = checkpoint};
    ASSERT_OK(pleat_model_parse(plain_context(), NETWORK, &o, &t->model, &last_error));
    assert_true(t->model->graph.arena_floats <= MOST_FLOATS);
    pleat_train_options_init(&t->options, sizeof t->options, t->model);
    t->options.steps = STEPS;
    t->options.batch = IMAGES / EPOCH_STEPS;
    t->options.learning_rate = 0.005;
    t->options.schedule = PLEAT_SCHEDULE_CONSTANT;
    t->options.warmup = 0;
    t->options.score = score;
    t->options.progress = after_step;
    t->options.user = t;
    return t;
}

static pleat_status train(trial *t)
{
    return pleat_train(plain_context(), t->model, data, &t->options, &last_error);
}

static void finish(trial *t, const char *path)
{
    ASSERT_OK(pleat_model_save(plain_context(), t->model, path, NULL, &last_error));
    pleat_model_destroy(t->model);
    free(t);
}

static void assert_has_weights(const pleat_model *model, const float *weights)
{
    assert_memory_equal(model->weights, weights, (size_t)float_bytes(model->graph.arena_floats));
}

/* In memory, and in a file. */
static void assert_keeps(const trial *t, int64_t step)
{
    assert_int_equal(t->model->info.kept_step, step);
    pleat_model *saved;
    ASSERT_OK(pleat_model_save(plain_context(), t->model, "kept", NULL, &last_error));
    ASSERT_OK(pleat_model_open(plain_context(), "kept", NULL, &saved, &last_error));
    assert_has_weights(saved, t->weights[step]);
    pleat_model_destroy(saved);
}

static void assert_same_files(const char *left, const char *right)
{
    size_t sizes[2];
    char *a = read_file(left, &sizes[0]), *b = read_file(right, &sizes[1]);
    assert_int_equal(sizes[0], sizes[1]);
    assert_memory_equal(a, b, sizes[0]);
    free(a);
    free(b);
}

static void the_best_epoch_is_kept(void **state)
{
    trial *t = start(NULL);
    ASSERT_OK(train(t));
    assert_true(t->model->info.best_epoch == 3 && t->model->info.step == STEPS);
    assert_has_weights(t->model, t->weights[9]);
    assert_keeps(t, 9);

    t->options.keep_last = t->options.resume = 1;
    ASSERT_OK(train(t));
    assert_has_weights(t->model, t->weights[STEPS]);
    assert_keeps(t, STEPS);
    finish(t, "last");
}

static void a_stop_at_any_step_changes_no_bit(void **state)
{
    for (int64_t patience = 0; patience <= 2; patience += 2) {
        trial *t = start(NULL);
        t->options.patience = patience;
        ASSERT_OK(train(t));
        const int64_t steps = t->model->info.step;
        assert_int_equal(steps, patience ? 4 * EPOCH_STEPS : STEPS);
        finish(t, "whole");
        for (int64_t stop = 2; stop < 2 * steps + 2; stop++) {
            t = start(NULL);
            t->options.patience = patience;
            t->stop_at = stop / 2;
            t->stops_the_score = stop % 2;
            assert_int_equal(train(t), PLEAT_ERROR_STOPPED);
            if (t->stop_at > 9)
                assert_keeps(t, 9);
            finish(t, "stopped");
            t = start("stopped");
            ASSERT_OK(train(t));
            finish(t, "resumed");
            assert_same_files("whole", "resumed");
        }
    }
}

static void a_last_short_epoch_counts_only_while_it_is_the_last(void **state)
{
    trial *t = start(NULL);
    ASSERT_OK(train(t));
    finish(t, "whole");
    t = start(NULL);
    t->options.steps = 13;
    ASSERT_OK(train(t));
    assert_int_equal(t->model->info.best_epoch, 5);
    assert_keeps(t, 13);
    finish(t, "short");
    t = start("short");
    ASSERT_OK(train(t));
    finish(t, "longer");
    assert_same_files("whole", "longer");
}

static void a_run_that_goes_on_without_scores_keeps_its_last_step(void **state)
{
    trial *t = start(NULL);
    t->options.steps = 12;
    ASSERT_OK(train(t));
    t->options.steps = STEPS;
    t->options.resume = t->options.patience = 1;
    t->options.score = NULL;
    ASSERT_FAILS(train(t), PLEAT_ERROR_ARGUMENT, "patience needs a held-out score");
    t->options.patience = 0;
    ASSERT_OK(train(t));
    assert_int_equal(t->model->info.best_epoch, 0);
    assert_keeps(t, STEPS);
    finish(t, "unscored");
}

static int set_up(void **state)
{
    uint8_t bytes[IMAGES];
    int32_t labels[IMAGES];
    draw_toy_images(IMAGES, 1, pixels, bytes);
    for (int i = 0; i < IMAGES; i++)
        labels[i] = bytes[i];
    const pleat_images images = {sizeof images, IMAGES,         1,      TOY_SIZE,
                                 TOY_SIZE,      PLEAT_PIXEL_U8, pixels, .labels = labels};
    ASSERT_OK(pleat_dataset_from_memory(&images, &data, &last_error));
    return enter_scratch_folder(state);
}

static int tear_down(void **state)
{
    pleat_dataset_destroy(data);
    return leave_scratch_folder(state);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_best_epoch_is_kept),
        cmocka_unit_test(a_stop_at_any_step_changes_no_bit),
        cmocka_unit_test(a_last_short_epoch_counts_only_while_it_is_the_last),
        cmocka_unit_test(a_run_that_goes_on_without_scores_keeps_its_last_step)};
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
