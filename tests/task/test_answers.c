/* Class weights, several labels and numbers: their losses and scores against plain definitions.
 * With "device", the losses on a GPU. */
#include <math.h>

#include "gpu_support.h"
#include "model/model.h"

enum { N = 60, INPUTS = 6, K = 37, VALUES = N * K };

static pleat_context *(*context_of)(void) = plain_context;

/* One dense layer. Its inputs are few whole numbers, so many samples tie. */
typedef struct {
    pleat_task task;
    int64_t outputs;
    float x[N * INPUTS], truths[VALUES], logits[VALUES];
    int32_t labels[N];
    pleat_dataset *data;
    pleat_model *model;
} trial;

static void predict(const trial *t, const pleat_model *model, float *outputs)
{
    pleat_predictor *p;
    ASSERT_OK(pleat_predictor_create(plain_context(), model, 16, &p, &last_error));
    ASSERT_OK(pleat_predict(p, t->data, outputs, &last_error));
    pleat_predictor_destroy(p);
}

/* The first classes are the commonest, and the last has no sample. */
static void start(trial *t, pleat_task task, int64_t outputs)
{
    *t = (trial){task, .outputs = outputs};
    rng r = {5};
    for (int i = 0; i < N * INPUTS; i++)
        t->x[i] = (float)rng_below(&r, 2) * 3;
    for (int64_t i = 0; i < N; i++) {
        t->labels[i] = (int32_t)min64(rng_below(&r, outputs - 1), rng_below(&r, outputs - 1));
        for (int64_t k = 0; k < outputs; k++)
            t->truths[i * outputs + k] = task == PLEAT_TASK_CLASSIFY ? (float)(t->labels[i] == k)
                                         : task == PLEAT_TASK_MULTILABEL
                                             ? (float)(k + 1 < outputs && rng_below(&r, k + 2) == 0)
                                             : (float)(1000 * k + rng_below(&r, 50 * k + 2));
    }
    char text[K][4];
    const char *names[K];
    for (int k = 0; k < K; k++) {
        snprintf(text[k], sizeof text[k], "c%02d", k);
        names[k] = text[k];
    }
    pleat_images images = {
        sizeof images,      N,           1, 1, INPUTS, PLEAT_PIXEL_F32, t->x, .class_names = names,
        .classes = outputs, .task = task};
    const pleat_tensor targets = {2, {N, outputs}, t->truths};
    images.labels = task == PLEAT_TASK_CLASSIFY ? t->labels : NULL;
    images.targets = images.labels ? NULL : &targets;
    ASSERT_OK(pleat_dataset_from_memory(&images, &t->data, &last_error));
    const pleat_model_options o = {sizeof o, t->data, .standardize = PLEAT_STANDARDIZE_NONE};
    ASSERT_OK(pleat_model_parse(plain_context(), "pleat-model 1\ndense outputs=classes bias=no", &o,
                                &t->model, &last_error));
    assert_int_equal(t->model->info.task, task);
    predict(t, t->model, t->logits);
}

static void finish(trial *t)
{
    pleat_model_destroy(t->model);
    pleat_dataset_destroy(t->data);
}

static double column_sum(const trial *t, int64_t k, double centre, int power)
{
    double sum = 0;
    for (int64_t i = 0; i < N; i++)
        sum += pow(t->truths[i * t->outputs + k] - centre, power);
    return sum;
}

static double probability(const trial *t, int64_t i, int64_t k)
{
    const float *logits = t->logits + i * t->outputs;
    double total = 0;
    for (int64_t j = 0; j < t->outputs; j++)
        total += exp((double)logits[j]);
    return t->task == PLEAT_TASK_CLASSIFY ? exp((double)logits[k]) / total
                                          : 1 / (1 + exp(-(double)logits[k]));
}

/* One output's term of a sample's loss under balanced weights, and the slope by that output. */
static double plain_term(const trial *t, int64_t i, int64_t k, double smoothing, double *slope)
{
    const double truth = t->truths[i * t->outputs + k], outputs = (double)t->outputs,
                 sum = column_sum(t, k, 0, 1);
    if (t->task == PLEAT_TASK_REGRESSION) {
        const double miss =
            (t->logits[i * t->outputs + k] - truth) / sqrt(column_sum(t, k, sum / N, 2) / N);
        *slope = 2 * miss / outputs;
        return miss * miss / outputs;
    }
    const double p = probability(t, i, k);
    if (t->task == PLEAT_TASK_MULTILABEL) {
        const double weight = (sum == 0 ? 1 : N / (2 * (truth != 0 ? sum : N - sum))) / outputs,
                     target = truth * (1 - smoothing) + smoothing / 2;
        *slope = weight * (p - target);
        return -weight * (target * log(p) + (1 - target) * log(1 - p));
    }
    double present = 0;
    for (int64_t j = 0; j < t->outputs; j++)
        present += column_sum(t, j, 0, 1) > 0;
    const double weight = N / (present * column_sum(t, t->labels[i], 0, 1)),
                 target = truth * (1 - smoothing) + smoothing / outputs;
    *slope = weight * (p - target);
    return -weight * target * log(p);
}

static void check_loss(pleat_task task, int64_t outputs)
{
    trial t;
    start(&t, task, outputs);
    pleat_train_options o;
    pleat_train_options_init(&o, sizeof o, t.model);
    o.steps = 1;
    o.micro_batches = 2;
    o.learning_rate = o.weight_decay = 0;
    o.class_weights = PLEAT_WEIGHTS_BALANCED;
    o.label_smoothing = 0.1;
    if (task == PLEAT_TASK_REGRESSION) {
        ASSERT_FAILS(pleat_train(context_of(), t.model, t.data, &o, &last_error),
                     PLEAT_ERROR_ARGUMENT, "not regression");
        o.label_smoothing = 0;
        o.class_weights = PLEAT_WEIGHTS_NONE;
    }
    ASSERT_OK(pleat_train(context_of(), t.model, t.data, &o, &last_error));
    double loss = 0;
    for (int64_t k = 0; k < outputs; k++) {
        double gradient[INPUTS] = {0}, slope;
        for (int64_t i = 0; i < N; i++) {
            loss += plain_term(&t, i, k, o.label_smoothing, &slope) / N;
            for (int j = 0; j < INPUTS; j++)
                gradient[j] += slope * t.x[i * INPUTS + j] / N;
        }
        for (int j = 0; j < INPUTS; j++)
            ASSERT_NEAR(t.model->run.moments[0][k * INPUTS + j], gradient[j], 2e-5);
    }
    ASSERT_NEAR(t.model->info.loss, loss, 1e-5 * loss);
    finish(&t);
}

static void losses_and_gradients_match_plain_sums(void **state)
{
    check_loss(PLEAT_TASK_CLASSIFY, 5);
    check_loss(PLEAT_TASK_CLASSIFY, K);
    check_loss(PLEAT_TASK_MULTILABEL, 3);
    check_loss(PLEAT_TASK_MULTILABEL, K);
    check_loss(PLEAT_TASK_REGRESSION, 3);
}

/* ---- Scores ---- */

static bool is_given(const trial *t, int64_t i, int64_t k)
{
    bool is_largest = true;
    for (int64_t j = 0; j < t->outputs; j++)
        is_largest &= j < k ? probability(t, i, j) < probability(t, i, k)
                            : probability(t, i, j) <= probability(t, i, k);
    return t->task == PLEAT_TASK_CLASSIFY ? is_largest : probability(t, i, k) > 0.5;
}

/* Precision, recall, F1 and AUC. */
static void plain_scores(const trial *t, int64_t k, double scores[4])
{
    double own = 0, given = 0, right = 0, wins = 0;
    for (int64_t i = 0; i < N; i++) {
        const bool has = t->truths[i * t->outputs + k] != 0;
        own += has;
        given += is_given(t, i, k);
        right += has && is_given(t, i, k);
        for (int64_t j = 0; has && j < N; j++) {
            const double lead = probability(t, i, k) - probability(t, j, k);
            wins += t->truths[j * t->outputs + k] != 0 ? 0 : lead > 0 ? 1 : lead == 0 ? 0.5 : 0;
        }
    }
    const double none = own + given > 0 ? 0 : NAN;
    scores[0] = right > 0 ? right / given : none;
    scores[1] = right > 0 ? right / own : none;
    scores[2] = right > 0 ? 2 / (1 / scores[0] + 1 / scores[1]) : none;
    scores[3] = own > 0 ? wins / (own * (N - own)) : NAN;
}

static void check_class_scores(pleat_task task, int64_t outputs)
{
    trial t;
    start(&t, task, outputs);
    pleat_evaluation *e;
    ASSERT_OK(pleat_evaluate(plain_context(), t.model, t.data, &e, &last_error));
    double sums[4] = {0}, counts[4] = {0}, recalls = 0;
    for (int64_t k = 0; k < outputs; k++) {
        const pleat_class_score *c = &e->class_scores[k];
        const double found[] = {c->precision, c->recall, c->f1, c->auc};
        double expected[4];
        plain_scores(&t, k, expected);
        for (int s = 0; s < 4; s++) {
            assert_true(isnan(expected[s]) ? isnan(found[s])
                                           : fabs(found[s] - expected[s]) < 1e-12);
            sums[s] += isnan(expected[s]) ? 0 : expected[s];
            counts[s] += !isnan(expected[s]);
        }
        recalls += c->samples > 0 ? expected[1] : 0;
    }
    const double means[] = {e->precision, e->recall, e->f1, e->auc};
    for (int s = 0; s < 4; s++)
        ASSERT_NEAR(means[s], sums[s] / counts[s], 1e-12);
    if (task == PLEAT_TASK_CLASSIFY)
        ASSERT_NEAR(e->balanced_accuracy, recalls / counts[3], 1e-12);
    double flawless = 0;
    for (int64_t i = 0; i < N; i++) {
        int64_t k = 0;
        while (k < outputs && is_given(&t, i, k) == (t.truths[i * outputs + k] != 0))
            k++;
        flawless += k == outputs;
    }
    ASSERT_NEAR(e->accuracy, flawless / N, 1e-12);
    pleat_free(e);
    finish(&t);
}

static void class_scores_match_their_definitions(void **state)
{
    check_class_scores(PLEAT_TASK_CLASSIFY, 3);
    check_class_scores(PLEAT_TASK_CLASSIFY, K);
    check_class_scores(PLEAT_TASK_MULTILABEL, 3);
    check_class_scores(PLEAT_TASK_MULTILABEL, 8);
}

/* In floats, these probabilities would all be 0 or 1. */
static void auc_tells_confident_answers_apart(void **state)
{
    const float x[] = {30, 40, 50, 60, -30, -40};
    const int32_t labels[] = {0, 1, 0, 1, 1, 0};
    const pleat_images images = {sizeof images, 6, 1, 1, 1, PLEAT_PIXEL_F32, x, .labels = labels};
    pleat_dataset *data;
    ASSERT_OK(pleat_dataset_from_memory(&images, &data, &last_error));
    const pleat_model_options o = {sizeof o, data, .standardize = PLEAT_STANDARDIZE_NONE};
    for (int outputs = 1; outputs <= 2; outputs++) {
        pleat_model *model;
        ASSERT_OK(pleat_model_parse(plain_context(),
                                    outputs == 1 ? "pleat-model 1\ndense outputs=1"
                                                 : "pleat-model 1\ndense outputs=2",
                                    &o, &model, &last_error));
        model->weights[0] = 0;
        model->weights[outputs - 1] = 1;
        pleat_evaluation *e;
        ASSERT_OK(pleat_evaluate(plain_context(), model, data, &e, &last_error));
        ASSERT_NEAR(e->auc, 6.0 / 9, 1e-12);
        pleat_free(e);
        pleat_model_destroy(model);
    }
    pleat_dataset_destroy(data);
}

static void numbers_are_scored_in_their_own_units(void **state)
{
    trial t;
    start(&t, PLEAT_TASK_REGRESSION, 3);
    pleat_evaluation *e;
    ASSERT_OK(pleat_evaluate(plain_context(), t.model, t.data, &e, &last_error));
    double loss = 0;
    for (int64_t k = 0; k < 3; k++) {
        const double spread = column_sum(&t, k, column_sum(&t, k, 0, 1) / N, 2);
        double sizes = 0, squares = 0;
        for (int64_t at = k; at < (int64_t)3 * N; at += 3) {
            sizes += fabs((double)t.logits[at] - t.truths[at]);
            squares += pow(t.logits[at] - t.truths[at], 2);
        }
        ASSERT_NEAR(e->number_scores[k].mae, sizes / N, 1e-5 * sizes / N);
        ASSERT_NEAR(e->number_scores[k].rmse, sqrt(squares / N), 1e-5 * sizes / N);
        ASSERT_NEAR(e->number_scores[k].r2, 1 - squares / spread, 1e-4);
        loss += squares / spread / 3;
    }
    ASSERT_NEAR(e->loss, loss, 1e-5 * loss);
    pleat_free(e);
    finish(&t);
}

/* ---- Files ---- */

static void check_reopened(const trial *t, const char *path, pleat_task task)
{
    pleat_model *model;
    float outputs[VALUES];
    ASSERT_OK(pleat_model_open(plain_context(), path, NULL, &model, &last_error));
    assert_int_equal(model->info.task, task);
    pleat_predictor *p;
    ASSERT_OK(pleat_predictor_create(plain_context(), model, 16, &p, &last_error));
    ASSERT_OK(pleat_predict_raw(p, &(pleat_tensor){4, {N, 1, 1, INPUTS}, (float *)t->x}, outputs,
                                &last_error));
    for (int64_t i = 0; i < N * t->outputs; i++)
        ASSERT_NEAR(outputs[i], t->logits[i], 1e-3);
    assert_string_equal(model->info.class_names[0], "c00");
    pleat_predictor_destroy(p);
    pleat_model_destroy(model);
}

/* Spoils a name wherever a file has it. */
static void rename_in(const char *path, const char *name)
{
    size_t size;
    char *bytes = read_file(path, &size);
    for (char *at = bytes; at + strlen(name) <= bytes + size; at++)
        if (memcmp(at, name, strlen(name)) == 0)
            *at = 'x';
    write_file(path, bytes, size);
    free(bytes);
}

static void files_keep_the_task_and_the_units(void **state)
{
    for (pleat_task task = PLEAT_TASK_MULTILABEL; task <= PLEAT_TASK_REGRESSION; task++) {
        trial t;
        start(&t, task, 3);
        ASSERT_OK(pleat_model_save(plain_context(), t.model, "saved", NULL, &last_error));
        ASSERT_OK(pleat_model_export_onnx(plain_context(), t.model, "m.onnx", NULL, &last_error));
        check_reopened(&t, "saved", task);
        check_reopened(&t, "m.onnx", task);
        /* Another runtime, which reads no metadata, gets the same from the graph alone. */
        rename_in("m.onnx", "output#standardized");
        rename_in("m.onnx", "pleat.task");
        check_reopened(&t, "m.onnx", PLEAT_TASK_CLASSIFY);
        finish(&t);
    }
}

static void data_of_another_task_are_refused_or_get_a_new_head(void **state)
{
    trial numbers, classes;
    start(&numbers, PLEAT_TASK_REGRESSION, 3);
    start(&classes, PLEAT_TASK_CLASSIFY, 3);
    ASSERT_FAILS(pleat_model_check_data(numbers.model, classes.data, &last_error), PLEAT_ERROR_DATA,
                 "does not have numbers");
    ASSERT_FAILS(pleat_model_check_data(classes.model, numbers.data, &last_error), PLEAT_ERROR_DATA,
                 "is for the task regression");
    const trial *both[] = {&numbers, &classes};
    for (int i = 0; i < 2; i++) {
        const pleat_model_options o = {sizeof o, both[!i]->data, .fine_tune = 1};
        pleat_model *model;
        ASSERT_OK(pleat_model_save(plain_context(), both[i]->model, "saved", NULL, &last_error));
        notices[0] = '\0';
        ASSERT_OK(pleat_model_open(plain_context(), "saved", &o, &model, &last_error));
        ASSERT_CONTAINS(notices, "replaced the head");
        assert_int_equal(model->info.task, both[!i]->task);
        ASSERT_OK(pleat_model_check_data(model, both[!i]->data, &last_error));
        pleat_model_destroy(model);
    }
    finish(&numbers);
    finish(&classes);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest anywhere[] = {cmocka_unit_test(losses_and_gradients_match_plain_sums)};
    const struct CMUnitTest on_the_cpu[] = {
        cmocka_unit_test(class_scores_match_their_definitions),
        cmocka_unit_test(auc_tells_confident_answers_apart),
        cmocka_unit_test(numbers_are_scored_in_their_own_units),
        cmocka_unit_test(files_keep_the_task_and_the_units),
        cmocka_unit_test(data_of_another_task_are_refused_or_get_a_new_head)};
    const bool on_device = argc > 1;
    if (on_device && device_is_missing())
        return SKIPPED;
    if (on_device)
        context_of = device_context;
    const int failures = cmocka_run_group_tests(anywhere, NULL, NULL);
    return on_device ? failures
                     : failures + cmocka_run_group_tests(on_the_cpu, enter_scratch_folder,
                                                         leave_scratch_folder);
}
