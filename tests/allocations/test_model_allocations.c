/* Models, training and planning, with each allocation refused in turn. */
#include <math.h>
#include <sys/stat.h>

#include "base/error.h"
#include "data_files.h"
#include "failing_heap.h"
#include "fixtures.h"
#include "onnx_support.h"

static pleat_status predict(made_things *made, const char *images, pleat_error *error)
{
    const pleat_model_info *info = pleat_model_get_info(made->model);
    float logits[64] = {0};
    TRY(pleat_dataset_open_images(made->context, images, NULL, &made->data, error));
    TRY(pleat_predictor_create(made->context, made->model, 2, &made->predictor, error));
    TRY(pleat_predict(made->predictor, made->data, logits, error));
    digest_floats(made, logits, COUNT_OF(logits));
    for (int64_t i = 0; i < info->classes; i++)
        digest_text(made, info->class_names[i]);
    return PLEAT_OK;
}

static pleat_status open_and_predict(made_things *made, const char *path, pleat_error *error)
{
    TRY(pleat_model_open(made->context, path, NULL, &made->model, error));
    return predict(made, "photos/cat/1.png", error);
}

static pleat_status build_and_predict(made_things *made, const char *layer, pleat_error *error)
{
    TRY(pleat_network_create(1, 8, 8, &made->network, error));
    TRY(pleat_network_add(made->network, error, "%s", layer));
    TRY(pleat_network_add(made->network, error, "dense outputs=2"));
    TRY(pleat_model_from_network(made->context, made->network, NULL, &made->model, error));
    TRY(pleat_model_name_classes(made->model, (const char *[]){"left", "right"}, 2, error));
    return predict(made, "photos", error);
}

/* What a save wrote must be what it always writes. */
static pleat_status save(made_things *made, const char *path, pleat_error *error)
{
    TRY(pleat_model_open(made->context, "trained", NULL, &made->model, error));
    const pleat_save_options options = {sizeof options,
                                        .dtype = strstr(path, "bf16") ? PLEAT_DTYPE_BF16 : 0};
    TRY(strstr(path, ".onnx")
            ? pleat_model_export_onnx(made->context, made->model, path, NULL, error)
            : pleat_model_save(made->context, made->model, path, &options, error));
    struct stat file;
    made->digest = stat(path, &file) == 0 ? (double)file.st_size : NAN;
    return PLEAT_OK;
}

static pleat_status train_on(made_things *made, const char *source, const char *data,
                             pleat_model_options start, int64_t steps, pleat_error *error)
{
    TRY(open_data(made, data, error));
    start.size = sizeof start;
    start.data = made->data;
    TRY(pleat_model_open(made->context, source, &start, &made->model, error));
    TRY(pleat_model_check_data(made->model, made->data, error));
    pleat_train_options recipe;
    pleat_train_options_init(&recipe, sizeof recipe, made->model);
    recipe.steps = steps;
    recipe.batch = 4;
    recipe.optimizer = PLEAT_ADAMW;
    recipe.learning_rate = 0.01;
    recipe.augment = PLEAT_AUGMENT_SHIFT;
    recipe.freeze = "*.bias";
    TRY(pleat_train(made->context, made->model, made->data, &recipe, error));
    TRY(pleat_evaluate(made->context, made->model, made->data, &made->score, error));
    made->digest = made->score->loss;
    return PLEAT_OK;
}

static pleat_status train(made_things *made, const char *source, pleat_error *error)
{
    return train_on(made, source, "idx", (pleat_model_options){0}, 2, error);
}

static pleat_status train_every_layer(made_things *made, const char *source, pleat_error *error)
{
    return train_on(made, source, "photos", (pleat_model_options){0}, 1, error);
}

static pleat_status resume(made_things *made, const char *path, pleat_error *error)
{
    return train_on(made, "net.txt", "idx", (pleat_model_options){.checkpoint = path}, 3, error);
}

static pleat_status fine_tune(made_things *made, const char *path, pleat_error *error)
{
    const pleat_model_options start = {.weights = path, .fine_tune = 1};
    return train_on(made, "net.txt", "photos", start, 2, error);
}

static pleat_status fine_tune_source(made_things *made, const char *source, pleat_error *error)
{
    return train_on(made, source, "idx", (pleat_model_options){.fine_tune = 1}, 1, error);
}

static pleat_status export_with_scaling(made_things *made, const char *source, pleat_error *error)
{
    const pleat_save_options options = {sizeof options, .preprocess = 1};
    TRY(pleat_model_open(made->context, source, NULL, &made->model, error));
    TRY(pleat_model_export_onnx(made->context, made->model, "scaling.onnx", &options, error));
    TRY(pleat_model_describe_input(made->model, &options, (char **)&made->workspace, error));
    digest_text(made, made->workspace);
    return PLEAT_OK;
}

static pleat_status score_unseen(made_things *made, const char *path, pleat_error *error)
{
    const pleat_dataset_options options = {sizeof options, .split = PLEAT_SPLIT_EVALUATION};
    TRY(pleat_dataset_open(made->context, path, &options, &made->data, error));
    TRY(pleat_model_open(made->context, "trained.onnx", NULL, &made->model, error));
    TRY(pleat_dataset_keep_unseen(made->context, made->data, made->model, NULL, error));
    made->digest = (double)pleat_dataset_get_info(made->data)->n;
    return PLEAT_OK;
}

static pleat_status train_and_save(made_things *made, const char *path, pleat_error *error)
{
    TRY(train(made, "net.txt", error));
    return pleat_model_save(made->context, made->model, path, NULL, error);
}

static pleat_status plan(made_things *made, const char *source, pleat_error *error)
{
    const pleat_planner_options options = {sizeof options, .batch = 4};
    TRY(pleat_planner_create(made->context, source, &options, &made->planner, error));
    TRY(pleat_planner_estimate(made->planner, 2, "auto", &made->estimates[0], error));
    TRY(pleat_planner_estimate(made->planner, 2, "pipeline", &made->estimates[1], error));
    double gbps;
    TRY(pleat_planner_required_gbps(made->planner, 2, 1, &gbps, NULL, error));
    int64_t limit;
    TRY(pleat_planner_link_limit(made->planner, &limit, error));
    made->digest =
        gbps + 1e6 * (made->estimates[0]->seconds + made->estimates[1]->seconds) + (double)limit;
    pleat_conv_problem problem;
    pleat_conv_problem_init(&problem, sizeof problem);
    TRY(pleat_conv_problem_parse("n=2,c=4,h=8,w=8,k=4,r=3,s=3", &problem, error));
    return pleat_conv_count_traffic(made->context, &problem, 0, 1, NULL, &made->traffic, error);
}

/* One rank's share of a split, which has the exchanges and strips of a run on several. */
static pleat_status rehearse(made_things *made, const char *split, pleat_error *error)
{
    const pleat_planner_options options = {sizeof options, .batch = 2};
    TRY(pleat_planner_create(made->context, "trained", &options, &made->planner, error));
    return pleat_planner_rehearse(made->planner, 4, split, error);
}

static pleat_status predict_frame(made_things *made, const char *path, pleat_error *error)
{
    static const uint8_t pixels[4 * 9 * 11] = {1, 2, 3, 4};
    float results[2 + 64] = {0};
    TRY(pleat_model_open(made->context, path, NULL, &made->model, error));
    TRY(pleat_predictor_create_for_embeddings(made->context, made->model, 1, &made->predictor,
                                              error));
    const pleat_frame frame = {sizeof frame, pixels, 9, 11, .format = PLEAT_FRAME_BGRA};
    TRY(pleat_predict_frame(made->predictor, &frame, NULL, results, error));
    digest_floats(made, results, COUNT_OF(results));
    return PLEAT_OK;
}

static void frames(void **state)
{
    enum { SIDE = 300 };
    static uint8_t pixels[4 * SIDE * SIDE];
    refuse_each(predict_frame, "trained");
    made_things made = {0};
    context_options.threads = 2;
    ASSERT_OK(pleat_context_create(&context_options, &made.context, &last_error));
    ASSERT_OK(pleat_model_open(made.context, "resnet20", NULL, &made.model, &last_error));
    ASSERT_OK(pleat_predictor_create_for_embeddings(made.context, made.model, 1, &made.predictor,
                                                    &last_error));
    float logits[10], embedding[64];
    pleat_frame frame = {sizeof frame, pixels, SIDE, SIDE, .format = PLEAT_FRAME_RGBA};
    ASSERT_OK(pleat_predict_frame(made.predictor, &frame, logits, embedding, &last_error));
    heap_watch(0);
    for (frame.format = 0; frame.format <= PLEAT_FRAME_BGRX; frame.format++, frame.width -= 30)
        ASSERT_OK(pleat_predict_frame(made.predictor, &frame, logits, embedding, &last_error));
    assert_int_equal(heap_end_watch().allocations, 0);
    destroy(&made);
}

static void models(void **state)
{
    refuse_each(build_and_predict, "conv filters=2 kernel=3");
    refuse_each(open_and_predict, "trained");
    refuse_each(save, "saved");
    refuse_each(save, "saved-bf16");
    refuse_each(open_and_predict, "saved-bf16");
}

static void onnx(void **state)
{
    refuse_each(save, "saved.onnx");
    refuse_each(open_and_predict, "trained.onnx");
    refuse_each(open_and_predict, FIXTURES "/layers-v2.onnx");
    refuse_each(export_with_scaling, FIXTURES "/layers-v2.safetensors");

    /* Folded batch norm, with timm's config beside it. */
    write_text("timm/config.json",
               "{\"pretrained_cfg\": {\"input_size\": [1, 4, 4], \"mean\": [0.5], \"std\": [2]}}");
    save_graph("timm/folded.onnx", "Nx1xHxW",
               "a = Conv x w:1x1x1x1 s:1; b = Conv a w s; c = Conv b w s; d = Conv c w s; "
               "e = Conv d w s; f = Conv e w s; g = Conv f w s; h = Conv g w s; "
               "p = GlobalAveragePool h; y = Conv p head:2x1x1x1");
    refuse_each(fine_tune_source, "timm/folded.onnx");
}

static void training(void **state)
{
    refuse_each(train_and_save, "checkpoint");
    refuse_each(train, "small.txt");
    refuse_each(train_every_layer, FIXTURES "/layers-v1.txt");
    refuse_each(resume, "trained");
    refuse_each(score_unseen, "idx");
    refuse_each(score_unseen, "more");
    refuse_each(score_unseen, "nested");
    context_options.threads = 2;
    refuse_each(fine_tune, "trained");
}

static void reduced_precision(void **state)
{
    context_options.precision = "bf16";
    refuse_each(train, "net.txt");
}

static void planning(void **state)
{
    refuse_each(plan, "lenet5");
    refuse_each(rehearse, "filter=2,spatial=2");
    refuse_each(rehearse, "data=2,pipeline=2");
}

static int set_up(void **state)
{
    if (write_fixtures(state))
        return -1;
    made_things made = {0};
    ASSERT_OK(pleat_context_create(&context_options, &made.context, &last_error));
    ASSERT_OK(train_and_save(&made, "trained", &last_error));
    ASSERT_OK(pleat_model_export_onnx(made.context, made.model, "trained.onnx", NULL, &last_error));
    destroy(&made);
    return 0;
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST(models), TEST(onnx), TEST(training), TEST(planning), TEST(reduced_precision),
        TEST(frames),
    };
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, set_up, leave_scratch_folder);
}
