/* The training loop and evaluation. */
#include <math.h>

#include "data/dataset.h"
#include "infer/model_engine.h"
#include "reference_net.h"
#include "support.h"
#include "task/list.h"
#include "train/optimizer.h"

/* Too many channels for lanes, so that it trains a layer at a time. */
#define WIDE_NET                                                                        \
    "pleat-model 1\nconv filters=20 kernel=5 stride=3\nrelu\nconv filters=24 kernel=3 " \
    "pad=1\nrelu\nmaxpool kernel=2\ndense outputs=classes"

static pleat_dataset *training, *held_out;

static int load_data(void **state)
{
    if (enter_scratch_folder(state))
        return -1;
    write_toy_folder("toys", 285, 40);
    write_file("wide.txt", WIDE_NET, strlen(WIDE_NET));
    pleat_context *context = test_context(1, false);
    ASSERT_OK(pleat_dataset_open(context, "toys", NULL, &training, &last_error));
    const pleat_dataset_options part = {sizeof part, .split = PLEAT_SPLIT_HELD_OUT};
    ASSERT_OK(pleat_dataset_open(context, "toys", &part, &held_out, &last_error));
    pleat_context_destroy(context);
    return 0;
}

static int free_data(void **state)
{
    pleat_dataset_destroy(training);
    pleat_dataset_destroy(held_out);
    return leave_scratch_folder(state);
}

static pleat_model *new_model(const char *source)
{
    const pleat_model_options options = {.size = sizeof options, .data = training};
    pleat_model *model;
    ASSERT_OK(pleat_model_open(plain_context(), source, &options, &model, &last_error));
    return model;
}

static pleat_train_options short_recipe(int64_t steps, int64_t batch_images)
{
    pleat_train_options options;
    pleat_train_options_init(&options, sizeof options, NULL);
    options.steps = steps;
    options.batch = batch_images;
    return options;
}

static pleat_status train_with(int threads, pleat_model *model, const pleat_train_options *options)
{
    pleat_context *context = test_context(threads, true);
    const pleat_status status = pleat_train(context, model, training, options, &last_error);
    pleat_context_destroy(context);
    return status;
}

static bool same_weights(const pleat_model *a, const pleat_model *b)
{
    return memcmp((const void *)a->weights, (const void *)b->weights,
                  (size_t)float_bytes(a->graph.arena_floats)) == 0;
}

static void models_learn(void **state)
{
    const char *const sources[] = {"lenet5", "lenet5-tanh", "wide.txt"};
    pleat_context *context = test_context(2, false);
    for (int i = 0; i < COUNT_OF(sources); i++) {
        pleat_model *model = new_model(sources[i]);
        const pleat_train_options options = short_recipe(20, 40);
        pleat_evaluation *score;
        ASSERT_OK(pleat_train(context, model, training, &options, &last_error));
        ASSERT_OK(pleat_evaluate(context, model, held_out, &score, &last_error));
        assert_true(score->accuracy == 1 && score->loss < 0.1 && score->samples == 40);
        for (int j = 0; j < TOY_CLASSES * TOY_CLASSES; j++)
            assert_int_equal(score->confusion[j], j % (TOY_CLASSES + 1) ? 0 : 10);
        pleat_free(score);
        pleat_model_destroy(model);
    }
    pleat_context_destroy(context);
}

/* Batches of 128, 128 and 29, into the second epoch. */
static void weights_depend_on_the_seed_and_not_on_threads(void **state)
{
    const char *const sources[] = {"lenet5", "wide.txt"};
    for (int i = 0; i < COUNT_OF(sources); i++) {
        pleat_train_options options = short_recipe(4, 128);
        pleat_model *first = new_model(sources[i]);
        ASSERT_OK(train_with(1, first, &options));
        for (int run = 0; run < 4; run++) {
            pleat_model *again = new_model(sources[i]);
            options.seed = run == 3;
            ASSERT_OK(train_with((int[]){2, 3, 20, 1}[run], again, &options));
            assert_int_equal(same_weights(first, again), options.seed == 0);
            pleat_model_destroy(again);
        }
        pleat_model_destroy(first);
    }
}

/* The chunks of a batch, and its runs of chunks, add up to the gradient of the mean loss. */
static void a_chunked_batch_has_the_gradient_of_the_whole(void **state)
{
    enum { N = 4200, PIXELS = 16 };
    pleat_model *model;
    ASSERT_OK(pleat_model_parse(
        plain_context(),
        "pleat-model 1\ninput 1x4x4\nconv filters=2 kernel=3\ntanh\ndense outputs=3", NULL, &model,
        &last_error));
    static int32_t labels[N];
    float *pixels = random_floats((int64_t)N * PIXELS, &(rng){1});
    for (int64_t i = 0; i < N; i++)
        labels[i] = pixels[i * PIXELS] > 0 ? 2 : 0;
    const pleat_dataset data = {.images =
                                    array_of(N, image_shape(1, 4, 4), PLEAT_PIXEL_F32, pixels),
                                .labels = labels,
                                .classes = model->classes};
    pleat_context *context = test_context(2, false);
    bound_task t;
    ASSERT_OK(task_bind(model, &data, &t, &last_error));
    engine e;
    const compute_device device = context_device(context);
    const engine_setup setup = {.batch = N, .training = true, .loss = task_loss_needs(&t, &device)};
    ASSERT_OK(engine_create_for(context, model, &setup, &e, &last_error));
    assert_true(e.chunk < N);
    const batch samples = {
        &(sample_source){.data = &data, .shape = data.images.shape}, {.count = N}, .whole = N};
    const fed_batch fed = {&e, &samples, &t};
    const step_work work = work_on(&fed);
    const double loss = engine_step(&e, schedule_training, &work);
    double weights[128];
    for (int64_t i = 0; i < model->graph.arena_floats; i++)
        weights[i] = model->weights[i];
    const double before = reference_loss(&model->graph, weights, pixels, labels, N, 0);
    ASSERT_NEAR(loss, before, 1e-6);
    for (int64_t i = 0; i < model->graph.arena_floats; i++) {
        weights[i] += 1e-7;
        ASSERT_NEAR(e.gradient[i],
                    (reference_loss(&model->graph, weights, pixels, labels, N, 0) - before) / 1e-7,
                    2e-6);
        weights[i] = model->weights[i];
    }
    engine_free(&e);
    task_release(&t);
    free(pixels);
    pleat_context_destroy(context);
    pleat_model_destroy(model);
}

static void the_rate_warms_up_then_follows_a_cosine(void **state)
{
    const pleat_train_options options = {.learning_rate = 2, .warmup = 0.2};
    ASSERT_NEAR(scheduled_rate(&options, 0, 100), 0.1, 1e-12);
    ASSERT_NEAR(scheduled_rate(&options, 19, 100), 2, 1e-12);
    ASSERT_NEAR(scheduled_rate(&options, 60, 100), 1, 1e-12);
    ASSERT_NEAR(scheduled_rate(&options, 99, 100), 1 + cos(M_PI * 79 / 80), 1e-12);
    ASSERT_NEAR(scheduled_rate(&options, 0, 1), 2, 0);
}

static int stop_after_an_epoch(void *last, const pleat_progress *progress)
{
    *(pleat_progress *)last = *progress;
    return progress->epoch_ended != 0;
}

static void a_stopped_run_keeps_its_steps_and_a_diverged_one_is_not_saved(void **state)
{
    pleat_model *model = new_model("lenet5"), *untouched = new_model("lenet5");
    pleat_train_options options = short_recipe(30, 100);
    options.learning_rate = 1e12;
    ASSERT_FAILS(train_with(2, model, &options), PLEAT_ERROR_DIVERGED, "try a learning rate of");
    pleat_model_destroy(model);
    model = new_model("lenet5");
    options.steps = 1;
    options.learning_rate = 1e300;
    ASSERT_FAILS(train_with(2, model, &options), PLEAT_ERROR_DIVERGED, "a weight became");
    ASSERT_FAILS(pleat_model_save(plain_context(), model, "spoilt", NULL, &last_error),
                 PLEAT_ERROR_DIVERGED, "was not saved");
    pleat_model_destroy(model);
    model = new_model("lenet5");

    pleat_progress last;
    options = short_recipe(30, 100);
    options.progress = stop_after_an_epoch;
    options.user = &last;
    ASSERT_FAILS(train_with(2, model, &options), PLEAT_ERROR_STOPPED, "after step 3");
    assert_true(last.images == 285 && last.epoch == 1 && last.epochs == 10 && last.steps == 30);
    assert_false(same_weights(model, untouched));
    pleat_model_destroy(model);
    pleat_model_destroy(untouched);
}

static void data_must_fit_the_model(void **state)
{
    pleat_model *model = new_model("lenet5");
    pleat_images images = {sizeof images,
                           2,
                           1,
                           TOY_SIZE,
                           TOY_SIZE,
                           PLEAT_PIXEL_U8,
                           training->images.pixels,
                           .labels = (int32_t[]){3, 1}};
    pleat_dataset *data;
    pleat_evaluation *score;
    pleat_context *context = test_context(1, false);
    ASSERT_OK(pleat_dataset_from_memory(&images, &data, &last_error));
    ASSERT_OK(pleat_evaluate(context, model, data, &score, &last_error));
    const int64_t *row = score->confusion + (int64_t)3 * TOY_CLASSES;
    assert_int_equal(row[0] + row[1] + row[2] + row[3], 1);
    pleat_free(score);
    pleat_dataset_destroy(data);

    images.labels = (int32_t[]){3, 7};
    ASSERT_OK(pleat_dataset_from_memory(&images, &data, &last_error));
    ASSERT_FAILS(pleat_train(context, model, data, NULL, &last_error), PLEAT_ERROR_DATA,
                 "class '7' is not one of the model's");
    pleat_dataset_destroy(data);
    images.w = 27;
    ASSERT_OK(pleat_dataset_from_memory(&images, &data, &last_error));
    ASSERT_FAILS(pleat_model_check_data(model, data, &last_error), PLEAT_ERROR_DATA,
                 "are 1x28x27, but the model takes 1x28x28");
    pleat_dataset_destroy(data);
    pleat_context_destroy(context);
    pleat_model_destroy(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(models_learn),
        cmocka_unit_test(weights_depend_on_the_seed_and_not_on_threads),
        cmocka_unit_test(a_chunked_batch_has_the_gradient_of_the_whole),
        cmocka_unit_test(the_rate_warms_up_then_follows_a_cosine),
        cmocka_unit_test(a_stopped_run_keeps_its_steps_and_a_diverged_one_is_not_saved),
        cmocka_unit_test(data_must_fit_the_model),
    };
    return cmocka_run_group_tests(tests, load_data, free_data);
}
