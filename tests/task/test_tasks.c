/* Classification's scores and loss, and a task of another kind that is nothing but its row. */
#include <math.h>

#include "infer/evaluate.h"
#include "infer/model_engine.h"
#include "support.h"
#include "task/list.h"
#include "task/loss.h"
#include "train/health.h"

static pleat_model *model_of(const char *text)
{
    pleat_model *model;
    const pleat_model_options options = {sizeof options, .standardize = PLEAT_STANDARDIZE_NONE};
    ASSERT_OK(pleat_model_parse(plain_context(), text, &options, &model, &last_error));
    return model;
}

/* The network hands on its input, whose classes rank 6, 5, ... 0. */
static void a_class_is_scored_by_its_rank(void **state)
{
    enum { CLASSES = 7, N = 4 };
    pleat_model *model = model_of("pleat-model 1\ninput 7x1x1\nflatten");
    float logits[N * CLASSES];
    double total = 0;
    for (int i = 0; i < N * CLASSES; i++) {
        logits[i] = (float)(i % CLASSES) / 8;
        total += i < CLASSES ? exp(i / 8.0) : 0;
    }
    const pleat_dataset data = {.images =
                                    array_of(N, vector_shape(CLASSES), PLEAT_PIXEL_F32, logits),
                                .labels = (int32_t[]){6, 2, 1, 2},
                                .classes = model->classes};
    pleat_evaluation *score;
    ASSERT_OK(evaluate(plain_context(), model, &data, &score, &last_error));
    assert_true(score->accuracy == 0.25 && score->top5_accuracy == 0.75);
    const double rounding = CLASSES * 0x1p-24; /* of a sum of exponentials in floats */
    ASSERT_NEAR(score->loss, log(total) - (6 + 2 + 1 + 2) / 8.0 / N, rounding);
    ASSERT_NEAR(score->probabilities[1], exp(6 / 8.0) / total, rounding);
    const pleat_confusion_cell cells[] = {{1, 6, 1}, {2, 6, 2}, {6, 6, 1}};
    assert_int_equal(score->cell_count, COUNT_OF(cells));
    assert_memory_equal(score->cells, cells, sizeof cells);
    pleat_free(score);
    pleat_model_destroy(model);
}

static void the_loss_survives_huge_logits(void **state)
{
    float logits[] = {1000, -1000, 999};
    ASSERT_NEAR(cross_entropy(logits, 3, 1, 0, 1, logits), 2000 + log(1 + exp(-1)), 1e-4);
    ASSERT_NEAR(logits[1], -1, 0);
}

/* ---- Image to image: the target is the input, and the loss the sum of squared errors. ---- */

enum { IMAGES = 20, CHANNELS = 2, PLANE = 6, VALUES = CHANNELS * PLANE };

static void read_image(const bound_task *t, const batch *samples, int64_t i, float *to)
{
    floats_copy(to, array_sample(&t->data->images, sample_index(&samples->run, i)), VALUES);
}

static double squared_loss(const void *user, const loss_call *call)
{
    double sum = 0;
    for (int64_t i = 0; i < call->n * VALUES; i++) {
        const float miss = call->outputs[0][i] - call->targets[i];
        call->gradients[0][i] = 2 * miss / (float)call->whole;
        sum += miss * miss;
    }
    return sum;
}

static void score_image(const bound_task *t, const float *output, const float *target,
                        double *record)
{
    for (int i = 0; i < VALUES; i++)
        *record += pow(output[i] - target[i], 2);
}

static pleat_status sum_up_images(const bound_task *t, const double *records, int64_t count,
                                  pleat_evaluation **made, pleat_error *error)
{
    pleat_evaluation *score = *made = memory_zeroed(1, sizeof *score + (size_t)float_bytes(count));
    score->losses = (float *)(score + 1);
    for (int64_t i = 0; i < count; i++) {
        score->losses[i] = (float)records[i];
        score->loss += records[i] / (double)count;
    }
    return PLEAT_OK;
}

static const task_row copying = {.read_target = read_image,
                                 .loss = {[BACKEND_CPU] = {.take = squared_loss}},
                                 .score = score_image,
                                 .sum_up = sum_up_images};

static void check_gradient(const bound_task *t, double loss, const double *slopes, double bound)
{
    const compute_device device = context_device(plain_context());
    const engine_setup setup = {
        .batch = IMAGES, .micro_batches = 2, .training = true, .loss = task_loss_needs(t, &device)};
    engine e;
    ASSERT_OK(engine_create_for(plain_context(), t->model, &setup, &e, &last_error));
    const batch samples = {
        &(sample_source){.data = t->data, .shape = t->target}, {.count = IMAGES}, .whole = IMAGES};
    const fed_batch fed = {&e, &samples, t};
    const step_work work = work_on(&fed);
    ASSERT_NEAR(engine_step(&e, schedule_training, &work), loss, bound);
    for (int i = 0; i < CHANNELS * CHANNELS; i++)
        ASSERT_NEAR(e.gradient[i], slopes[i], bound);
    engine_free(&e);
}

/* The network doubles its input, so it misses by the input itself. */
static void another_task_is_trained_scored_and_watched(void **state)
{
    pleat_model *model = model_of("pleat-model 1\ninput 2x3x2\nconv filters=2 kernel=1 bias=no");
    floats_copy(model->weights, (float[]){2, 0, 0, 2}, 4);
    float *x = random_floats((int64_t)IMAGES * VALUES, &(rng){1});
    double loss = 0, slopes[CHANNELS * CHANNELS] = {0};
    for (int i = 0; i < IMAGES * VALUES; i++) {
        loss += (double)x[i] * x[i] / IMAGES;
        for (int c = 0; c < CHANNELS; c++)
            slopes[i / PLANE % CHANNELS * CHANNELS + c] +=
                2.0 * x[i] * x[i / VALUES * VALUES + c * PLANE + i % PLANE] / IMAGES;
    }
    /* Each is a sum of so many terms, whose sizes add up to twice the loss at most. */
    const double bound = IMAGES * PLANE * 0x1p-24 * 2 * loss;
    const tensor_shape shape = model->graph.nodes[0].shape;
    const pleat_dataset data = {.images = array_of(IMAGES, shape, PLEAT_PIXEL_F32, x)};
    const bound_task t = {&copying, model, &data, .target = shape, .record_length = 1};
    check_gradient(&t, loss, slopes, bound);

    pleat_evaluation *score;
    ASSERT_OK(
        evaluate_samples(plain_context(), &t, &(sample_run){.count = IMAGES}, &score, &last_error));
    ASSERT_NEAR(score->loss, loss, bound);
    pleat_free(score);

    /* One wild batch gives cause to look. The verdict is that of the samples' loss. */
    run_evidence run = {&(pleat_progress){.step = 50, .steps = 100},
                        {.first = loss / 9},
                        .loss_now = 100 * loss,
                        .images_now = IMAGES};
    ASSERT_OK(check_health(plain_context(), &t, &run, &last_error));
    run.losses.first = loss / 11;
    ASSERT_FAILS(check_health(plain_context(), &t, &run, &last_error), PLEAT_ERROR_DIVERGED,
                 "the run has diverged");
    free(x);
    pleat_model_destroy(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_class_is_scored_by_its_rank),
        cmocka_unit_test(the_loss_survives_huge_logits),
        cmocka_unit_test(another_task_is_trained_scored_and_watched),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
