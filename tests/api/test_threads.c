/* All that the headers let threads share, used by several at once. Each thread must get the result
 * that one alone gets. `make test-threads` runs this under ThreadSanitizer. */
#include <math.h>
#include <png.h>
#include <pthread.h>

#include "base/error.h"
#include "data_files.h"

enum { THREADS = 3, N = 2, SIDE = 12, CHANNELS = 8, PHOTOS = 8 };
enum { X = N * SIDE * SIDE * CHANNELS, W = CHANNELS * CHANNELS * 9 };

static struct {
    pleat_context *context;
    pleat_conv_plan *plan;
    pleat_pass pass;
    pleat_dataset *data;
    pleat_model *model;
    pleat_predictor *predictor; /* only for frames */
    pleat_filter_bank *bank;
    const char *algo;
    float x[X], w[W];
    void *workspace; /* only for the race that is planted */
} shared;

/* Writes up to X results. */
typedef pleat_status job(float *results, pleat_error *error);

typedef struct {
    pthread_t thread;
    job *run;
    pleat_error error;
    float results[X];
} worker;

static pthread_barrier_t all_ready;

static void *work(void *argument)
{
    worker *self = argument;
    pthread_barrier_wait(&all_ready);
    self->run(self->results, &self->error);
    return NULL;
}

static void run_at_once(job *run, double tolerance)
{
    static worker workers[THREADS];
    pthread_barrier_init(&all_ready, NULL, THREADS);
    for (worker *w = workers; w < workers + THREADS; w++) {
        *w = (worker){.run = run};
        assert_int_equal(pthread_create(&w->thread, NULL, work, w), 0);
    }
    for (worker *w = workers; w < workers + THREADS; w++)
        pthread_join(w->thread, NULL);
    pthread_barrier_destroy(&all_ready);

    float alone[X] = {0};
    ASSERT_OK(run(alone, &last_error));
    assert_true(alone[0] != 0);
    for (const worker *w = workers; w < workers + THREADS; w++) {
        assert_string_equal(w->error.message, "");
        for (int i = 0; i < X; i++)
            ASSERT_NEAR(w->results[i], alone[i], tolerance);
    }
}

static pleat_status make_plan(pleat_conv_plan **plan, pleat_error *error)
{
    pleat_conv_problem problem;
    pleat_conv_problem_init(&problem, sizeof problem);
    TRY(pleat_conv_problem_parse("n=2,c=8,h=12,w=12,k=8,r=3,s=3,pad=1", &problem, error));
    const pleat_conv_options options = {sizeof options, .algo = shared.algo};
    return pleat_conv_plan_create(shared.context, &problem, shared.pass, &options, plan, error);
}

static pleat_status run_pass(const pleat_conv_plan *plan, const float *w, float *results,
                             pleat_error *error)
{
    void *own = pleat_alloc(pleat_conv_plan_workspace(plan));
    void *workspace = shared.workspace ? shared.workspace : own;
    const float *x = shared.x;
    const pleat_status status =
        shared.pass == PLEAT_FORWARD
            ? pleat_conv_forward(plan, N, x, w, NULL, results, workspace, error)
        : shared.pass == PLEAT_GRAD_INPUT
            ? pleat_conv_grad_input(plan, N, x, w, results, workspace, error)
            : pleat_conv_grad_weight(plan, N, x, x, results, results + W, workspace, error);
    pleat_free(own);
    return status;
}

static pleat_status run_plan(float *results, pleat_error *error)
{
    return run_pass(shared.plan, shared.w, results, error);
}

static pleat_status run_bound_plan(float *results, pleat_error *error)
{
    return run_pass(shared.plan, NULL, results, error);
}

static pleat_status tune_and_run(float *results, pleat_error *error)
{
    pleat_conv_plan *plan;
    TRY(make_plan(&plan, error));
    const pleat_status status = run_pass(plan, shared.w, results, error);
    pleat_conv_plan_destroy(plan);
    return status;
}

static pleat_status predict(float *results, pleat_error *error)
{
    pleat_predictor *predictor;
    TRY(pleat_predictor_create(shared.context, shared.model, 3, &predictor, error));
    const pleat_status status = pleat_predict(predictor, shared.data, results, error);
    pleat_predictor_destroy(predictor);
    return status;
}

static pleat_status predict_frames(float *results, pleat_error *error)
{
    for (int64_t i = 0; i < 8; i++) {
        const pleat_frame frame = {sizeof frame, (const uint8_t *)shared.x, 5 + i, 20 - i,
                                   .format = i};
        TRY(pleat_predict_frame(shared.predictor, &frame, results + PHOTOS * i, NULL, error));
    }
    return PLEAT_OK;
}

static pleat_status evaluate_and_save(float *results, pleat_error *error)
{
    pleat_evaluation *score;
    TRY(pleat_evaluate(shared.context, shared.model, shared.data, &score, error));
    floats_copy(results, score->losses, score->samples);
    pleat_free(score);
    TRY(pleat_model_export_onnx(shared.context, shared.model, "saved.onnx", NULL, error));
    return pleat_model_save(shared.context, shared.model, "saved", NULL, error);
}

static pleat_status open_model(pleat_model **model, pleat_error *error)
{
    const pleat_model_options options = {sizeof options, .data = shared.data};
    return pleat_model_open(shared.context, "net.txt", &options, model, error);
}

static pleat_status train_own_model(float *results, pleat_error *error)
{
    pleat_model *model;
    TRY(open_model(&model, error));
    pleat_train_options recipe;
    pleat_train_options_init(&recipe, sizeof recipe, model);
    recipe.steps = 4;
    recipe.batch = 4;
    recipe.augment = PLEAT_AUGMENT_FLIP;
    const pleat_status status = pleat_train(shared.context, model, shared.data, &recipe, error);
    results[0] = (float)pleat_model_get_info(model)->loss;
    pleat_model_destroy(model);
    return status;
}

static pleat_status filter(float *results, pleat_error *error)
{
    const pleat_filter_image image = {sizeof image, shared.x, PLEAT_PIXEL_F32,
                                      .planes = 1,  .h = 48,  .w = X / 48};
    const pleat_filter_options options = {sizeof options, .algo = shared.algo};
    return pleat_filter_array(shared.context, &image, shared.bank, results, &options, NULL, error);
}

static void open_context(const char *precision, double tune_seconds)
{
    pleat_context_options options = test_options();
    options.notice = NULL;
    options.precision = precision;
    options.tune_seconds = tune_seconds;
    options.cache_dir = tune_seconds > 0 ? "cache" : "";
    pleat_context_destroy(shared.context);
    ASSERT_OK(pleat_context_create(&options, &shared.context, &last_error));
    shared.algo = NULL;
    shared.pass = PLEAT_FORWARD;
}

static void a_plan(void **state)
{
    open_context(*state, 0);
    const char *const algos[] = {"direct", "direct-lanes", "winograd", "fft"};
    for (int i = 0; i < 3 * COUNT_OF(algos); i++) {
        shared.algo = algos[i / 3];
        shared.pass = (pleat_pass)(i % 3);
        pleat_conv_plan *plan;
        ASSERT_OK(make_plan(&plan, &last_error));
        shared.plan = plan;
        run_at_once(run_plan, 0);
        if (shared.pass != PLEAT_GRAD_WEIGHT) {
            ASSERT_OK(pleat_conv_plan_with_filters(plan, shared.w, &shared.plan, &last_error));
            run_at_once(run_bound_plan, 0);
            pleat_conv_plan_destroy(shared.plan);
        }
        pleat_conv_plan_destroy(plan);
    }
}

/* Threads may come to different algorithms. */
static void a_context_and_its_tuning_cache(void **state)
{
    open_context(*state, 0.02);
    for (shared.pass = PLEAT_FORWARD; shared.pass <= PLEAT_GRAD_WEIGHT; shared.pass++)
        run_at_once(tune_and_run, 1e-2);
}

/* The first network runs a chunk of images on each thread, and the second a layer on all. */
static void a_model_and_a_data_set(void **state)
{
    const char *const networks[] = {
        "pleat-model 1\nconv filters=4 kernel=3\nrelu\nmaxpool kernel=2\ndense outputs=classes\n",
        "pleat-model 1\nconv a filters=32 kernel=3 pad=1\nbatchnorm\nrelu b\nadd from=a,b\n"
        "conv filters=32 kernel=3 groups=32\nglobal_avgpool\ndropout\ndense outputs=classes\n"};
    open_context(*state, 0);
    ASSERT_OK(pleat_dataset_open(shared.context, "photos", NULL, &shared.data, &last_error));
    for (int i = 0; i < COUNT_OF(networks); i++) {
        write_text("net.txt", networks[i]);
        run_at_once(train_own_model, 0);
        ASSERT_OK(open_model(&shared.model, &last_error));
        run_at_once(predict, 0);
        ASSERT_OK(pleat_predictor_create(shared.context, shared.model, 1, &shared.predictor,
                                         &last_error));
        run_at_once(predict_frames, 0);
        pleat_predictor_destroy(shared.predictor);
        run_at_once(evaluate_and_save, 0);
        pleat_model_destroy(shared.model);
    }
    pleat_dataset_destroy(shared.data);
}

static void a_bank_of_filters(void **state)
{
    open_context(*state, 0);
    ASSERT_OK(pleat_filter_bank_open("gaussian", &shared.bank, &last_error));
    const char *const algos[] = {"direct", "separable", "fft"};
    for (int i = 0; i < COUNT_OF(algos); i++) {
        shared.algo = algos[i];
        run_at_once(filter, 0);
    }
    pleat_filter_bank_destroy(shared.bank);
}

/* What the header forbids, to show that the sanitizer would see a race inside pleat. */
static void one_workspace(void **state)
{
    open_context(*state, 0);
    ASSERT_OK(make_plan(&shared.plan, &last_error));
    shared.workspace = pleat_alloc(pleat_conv_plan_workspace(shared.plan));
    run_at_once(run_plan, INFINITY);
}

static int set_up(void **state)
{
    if (enter_scratch_folder(state))
        return -1;
    rng r = rng_stream(1, RNG_SYNTHETIC, 0);
    rng_fill_uniform(&r, 1, shared.x, X);
    rng_fill_uniform(&r, 1, shared.w, W);
    for (int i = 0; i < PHOTOS; i++) {
        char path[32];
        snprintf(path, sizeof path, "photos/%d/%d", i % 2, i);
        const uint8_t *noise = (const uint8_t *)shared.x + i;
        if (i < PHOTOS / 2)
            write_png(path, SIDE, SIDE, PNG_COLOR_TYPE_RGB, 8, false, noise);
        else
            write_jpeg(path, SIDE, SIDE, (jpeg_style){.given = JCS_RGB, .stored = JCS_YCbCr},
                       noise);
    }
    return 0;
}

static int tear_down(void **state)
{
    pleat_context_destroy(shared.context);
    return leave_scratch_folder(state);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest race[] = {cmocka_unit_test(one_workspace)};
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_plan),
        cmocka_unit_test(a_context_and_its_tuning_cache),
        cmocka_unit_test(a_model_and_a_data_set),
        cmocka_unit_test(a_bank_of_filters),
        cmocka_unit_test_prestate(a_model_and_a_data_set, "bf16"),
    };
    return argc > 1 && strcmp(argv[1], "race") == 0
               ? cmocka_run_group_tests(race, set_up, tear_down)
               : cmocka_run_group_tests(tests, set_up, tear_down);
}
