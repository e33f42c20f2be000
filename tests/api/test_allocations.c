/* Each job runs once for each allocation that it makes, with that one refused. It must then fail
 * with PLEAT_ERROR_MEMORY or give its usual result, and must leave no memory and no file behind. */
#include <math.h>
#include <png.h>
#include <sys/stat.h>
#include <zip.h>

#include "base/error.h"
#include "data/cases/fit.h"
#include "data/feed.h"
#include "data/regrid.h"
#include "failing_heap.h"
#include "formats/scan_writer.h"
#include "formats/stack.h"
#include "onnx_support.h"
#include "picture_files.h"
#include "scan_files.h"

/* What a job makes. It is all destroyed afterwards, however far the job got. */
typedef struct {
    pleat_context *context;
    pleat_conv_plan *plans[4];
    pleat_dataset *data;
    pleat_network *network;
    pleat_model *model;
    pleat_predictor *predictor;
    pleat_filter_bank *bank;
    pleat_planner *planner;
    pleat_evaluation *score;
    pleat_step_estimate *estimates[2];
    pleat_conv_traffic *traffic;
    pleat_tensor tensor;
    void *workspace;
    double digest; /* of its results */
} made_things;

typedef pleat_status job(made_things *made, const char *what, pleat_error *error);

static void destroy(made_things *made)
{
    pleat_free(made->workspace);
    pleat_free(made->tensor.values);
    pleat_free(made->traffic);
    for (int i = 0; i < COUNT_OF(made->estimates); i++)
        pleat_free(made->estimates[i]);
    pleat_free(made->score);
    pleat_planner_destroy(made->planner);
    pleat_filter_bank_destroy(made->bank);
    pleat_predictor_destroy(made->predictor);
    pleat_model_destroy(made->model);
    pleat_network_destroy(made->network);
    pleat_dataset_destroy(made->data);
    for (int i = 0; i < COUNT_OF(made->plans); i++)
        pleat_conv_plan_destroy(made->plans[i]);
    pleat_context_destroy(made->context);
}

static void digest_floats(made_things *made, const float *values, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        made->digest += values[i] * (double)(1 + i % 7);
}

static void digest_text(made_things *made, const char *text)
{
    for (int i = 0; text[i]; i++)
        made->digest += text[i] * (1 + i % 7);
}

typedef struct {
    pleat_status status;
    double digest;
    heap_report heap;
    int files, left_open;
} outcome;

static pleat_context_options context_options;
static int faults; /* in the test in hand */

static outcome attempt(job *run, const char *what, int64_t refuse)
{
    made_things made = {0};
    last_error = (pleat_error){0};
    const int open_files = count_files("/proc/self/fd");
    heap_watch(refuse);
    pleat_status status = pleat_context_create(&context_options, &made.context, &last_error);
    if (status == PLEAT_OK)
        status = run(&made, what, &last_error);
    destroy(&made);
    const heap_report heap = heap_end_watch();
    return (outcome){status, made.digest, heap, count_files("."),
                     count_files("/proc/self/fd") - open_files};
}

static const char *fault_of(const outcome *got, const outcome *usual)
{
    /* libzip 1.7 loses a block of its own when it cannot stack a layer on a member. */
    if (got->heap.leaks > (got->heap.refused_to && strstr(got->heap.refused_to, "libzip")))
        return "it leaks memory";
    if (got->files != usual->files || got->left_open > 0)
        return "it leaves a file behind, or open";
    /* When a workspace is refused, another algorithm takes over, which rounds differently. */
    const char *precision = context_options.precision;
    const double tolerance = precision && strcmp(precision, "bf16") == 0 ? 1e-2 : 1e-4;
    if (got->status == PLEAT_OK)
        return fabs(got->digest - usual->digest) <= tolerance * fabs(usual->digest)
                   ? NULL
                   : "it gives another result";
    if (got->status != PLEAT_ERROR_MEMORY || last_error.status != got->status ||
        !strstr(last_error.message, "memory"))
        return "it blames something else";
    return NULL;
}

static void refuse_each(job *run, const char *what)
{
    /* The first run also makes what libraries keep for good. */
    ASSERT_OK(attempt(run, what, 0).status);
    const outcome usual = attempt(run, what, 0);
    assert_int_equal(usual.heap.leaks, 0);
    int64_t failures = 0;
    for (int64_t refuse = 1; refuse <= usual.heap.allocations; refuse++) {
        const outcome got = attempt(run, what, refuse);
        const char *fault = fault_of(&got, &usual);
        failures += got.status != PLEAT_OK;
        if (fault) {
            faults++;
            print_error("%s, without allocation %d, by %s: %s: %s\n", what, (int)refuse,
                        got.heap.refused_to, fault, last_error.message);
            heap_print_places();
        }
    }
    print_message("%s: %d allocations, %d of them needed\n", what, (int)usual.heap.allocations,
                  (int)failures);
    assert_true(failures > 3); /* more than the context's own */
}

static pleat_status convolve(made_things *made, const char *algo, pleat_error *error)
{
    enum { X = 2 * 8 * 8 * 4, W = 4 * 4 * 3 * 3 };
    float x[X], w[W], y[X];
    for (int i = 0; i < X; i++)
        x[i] = w[i % W] = (float)(i % 5);
    pleat_conv_problem problem;
    pleat_conv_problem_init(&problem, sizeof problem);
    TRY(pleat_conv_problem_parse("n=2,c=4,h=8,w=8,k=4,r=3,s=3,pad=1", &problem, error));
    const pleat_conv_options options = {sizeof options, .layout = PLEAT_NCHW, .algo = algo};
    for (pleat_pass pass = PLEAT_FORWARD; pass <= PLEAT_GRAD_WEIGHT; pass++)
        TRY(pleat_conv_plan_create(made->context, &problem, pass, &options, &made->plans[pass],
                                   error));
    TRY(pleat_conv_plan_with_filters(made->plans[PLEAT_FORWARD], w, &made->plans[3], error));
    float *workspace;
    TRY(pleat_device_alloc(made->context, pleat_conv_plan_workspace(made->plans[3]) / 4, &workspace,
                           error));
    made->workspace = workspace;
    TRY(pleat_conv_forward(made->plans[3], 2, x, NULL, NULL, y, workspace, error));
    digest_floats(made, y, X);
    return PLEAT_OK;
}

static pleat_status open_data(made_things *made, const char *path, pleat_error *error)
{
    const pleat_dataset_options options = {sizeof options, .skip_bad_files = path[0] == '.'};
    return pleat_dataset_open(made->context, path, &options, &made->data, error);
}

static pleat_status read_data(made_things *made, const char *path, pleat_error *error)
{
    int64_t splits;
    TRY(pleat_dataset_find_splits(made->context, path, &splits, error));
    TRY(open_data(made, path, error));
    const pleat_dataset_info *info = pleat_dataset_get_info(made->data);
    float pixels[2 * 3 * 32 * 32];
    const pleat_tensor images = {4, {2, 3, info->h ? info->h : 5, info->w ? info->w : 5}, pixels};
    TRY(pleat_dataset_read(made->context, made->data, 0, &images, error));
    digest_floats(made, pixels, images.shape[2] * images.shape[3] * 2 * 3);
    for (int64_t i = 0; i < info->n; i++)
        digest_text(made, info->class_names[info->labels[i]]);
    made->digest += (double)(1000 * splits);
    return PLEAT_OK;
}

static pleat_status draw_patches(made_things *made, const char *path, pleat_error *error)
{
    static scan_preparation how;
    TRY(open_data(made, path, error));
    TRY(preparation_fit(made->context, made->data, PLEAT_STANDARDIZE_DEFAULT, false, &how, error));
    const sample_source source = {made->data, image_shape(how.channels, 2, 2), .seed = 1,
                                  .patches = {&how, .foreground_share = 1}};
    feed patches;
    batch drawn;
    pleat_status status =
        feed_create(&made->context->cpu, &made->context->world, &source, 1, &patches, error);
    if (status == PLEAT_OK) {
        feed_request(&patches, &(sample_run){.count = 1});
        status = feed_take(&patches, &drawn, error);
    }
    if (status == PLEAT_OK) {
        digest_floats(made, drawn.images, 4);
        digest_floats(made, drawn.targets, 4);
    }
    feed_free(&patches);
    return status;
}

static pleat_status copy_tensor(made_things *made, const char *path, pleat_error *error)
{
    TRY(pleat_file_check_writable("copy.npy", error));
    TRY(pleat_tensor_load(path, &made->tensor, error));
    digest_floats(made, made->tensor.values, made->tensor.shape[0]);
    return pleat_tensor_save("copy.npy", &made->tensor, error);
}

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

/* `words` are the image, the kernel, the algorithm and the result. */
static pleat_status filter(made_things *made, const char *words, pleat_error *error)
{
    char image[32], kernel[32], algo[32], result[32];
    sscanf(words, "%31s %31s %31s %31s", image, kernel, algo, result);
    const pleat_filter_options options = {sizeof options, .algo = algo,
                                          .verify = !strstr(result, ".png")};
    pleat_filter_report report = {.size = sizeof report};
    TRY(pleat_filter_bank_open(kernel, &made->bank, error));
    TRY(pleat_filter_file(made->context, image, made->bank, result, &options, &report, error));
    made->digest = report.largest_value;
    return PLEAT_OK;
}

/* Without a file, since libtiff 4.5 crashes if it is refused memory for a description. */
static pleat_status describe_stack(made_things *made, const char *text, pleat_error *error)
{
    stack_description stack;
    text_buffer written = {0};
    pleat_status status = stack_read(text, &(stack_pages){2, 1, 1, 1, true}, &stack, error);
    if (status == PLEAT_OK) {
        stack_write(&stack, &(raster_shape){2, 1, 1, 1, .stack = stack.axes},
                    &(pixel_map){turn_of_orientation(6), 1, 1, .zoom = {1, 1, 1}}, &written);
        if (written.failed)
            status = FAIL_MEMORY(error, KIB, "the description");
        else
            digest_text(made, written.chars);
    }
    free(written.chars);
    stack_free(&stack);
    return status;
}

static void keep_value(void *user, const float *values, int64_t pitch, int64_t count, void *to)
{
    floats_copy(to, values, count);
}

static pleat_status append_row(void *result, int64_t row, const void *voxels, pleat_error *error)
{
    return scan_writer_append(result, voxels, 1, error);
}

static pleat_status pass_through_grid(made_things *made, scan *image, scan_writer *result,
                                      regrid_return **back, pleat_error *error)
{
    regrid grid;
    float row[16];
    TRY(regrid_plan(image->path, image->shape, &image->geometry,
                    &(regrid_goal){{"SLA"}, {1, 2, 0.5}, false}, &grid, error));
    TRY(regrid_return_open(&grid, &(regrid_sink){1, sizeof(float), keep_value, append_row, result},
                           1, back, error));
    for (int64_t y = 0; y < grid.shape.h; y++) {
        const tensor_region region = {{0, 1}, {{0, 1}, {y, y + 1}, {0, grid.shape.w}}};
        TRY(regrid_read(&grid, image, region, 1, row, error));
        digest_floats(made, row, grid.shape.w);
        TRY(regrid_return_rows(*back, region.axes[AXIS_D], region.axes[AXIS_H], row,
                               (int64_t[]){0, 0, 1}, error));
    }
    return scan_writer_finish(result, error);
}

static pleat_status copy_scan(made_things *made, const char *words, pleat_error *error)
{
    char from[32], to[32];
    sscanf(words, "%31s %31s", from, to);
    scan image;
    scan_writer *result = NULL;
    regrid_return *back = NULL;
    pleat_status status = scan_open(from, &(scan_options){0}, &image, error);
    if (status == PLEAT_OK)
        status = scan_writer_open(to, &image, &(scan_result){.shape = image.shape}, &result, error);
    if (status == PLEAT_OK)
        status = pass_through_grid(made, &image, result, &back, error);
    regrid_return_close(back);
    scan_writer_close(result);
    scan_close(&image);
    return status;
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

static void convolutions(void **state)
{
    refuse_each(convolve, "direct");
    refuse_each(convolve, "fft");
    context_options.tune_seconds = 1e-3;
    refuse_each(convolve, "winograd");
    context_options.cache_dir = "cache";
    refuse_each(convolve, "auto");
}

static void data_sets(void **state)
{
    const char *const paths[] = {"idx",    "arrays.npz", "table.csv", "cifar.bin",
                                 "photos", "./photos",   "pictures"};
    for (int i = 0; i < COUNT_OF(paths); i++)
        refuse_each(read_data, paths[i]);
    refuse_each(read_data, "listed");
    refuse_each(copy_tensor, "image.npy");
}

static void cases(void **state)
{
    write_npy("scans/imagesTr/a_0000.npy", "|u1", "False", "(2, 3)", (uint8_t[]){1, 2, 3, 4, 5, 6},
              6);
    write_npy("scans/labelsTr/A.npy", "|u1", "False", "(2, 3)", (uint8_t[]){0, 1, 1, 0, 1, 0}, 6);
    write_text("scans/dataset.json", "{\"labels\": {\"liver\": 1}, \"modality\": \"CT\"}");
    refuse_each(draw_patches, "scans");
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

static void filtering(void **state)
{
    refuse_each(filter, "image.npy kernel.txt direct out.tif");
    refuse_each(filter, "out.tif gaussian separable out.npy");
    refuse_each(describe_stack, "ImageJ=1.54f\nimages=2\nslices=2\nunit=um\nxorigin=1\n");
    refuse_each(describe_stack, "{\"shape\": [2, 1, 1], \"unit\": \"um\"}");
    refuse_each(describe_stack, "<OME><Image><Pixels DimensionOrder='XYZCT' SizeX='1' SizeY='1' "
                                "SizeZ='2' SizeC='1' SizeT='1' PhysicalSizeX='3'><TiffData/>");
    refuse_each(filter, "photos/cat/1.png image.npy fft out.png");
    refuse_each(filter, "denormal.npy gaussian:4 fft out.npy");
}

/* Not TIFF, since libtiff 4.5 loses its table of tags if it cannot add those of a compression. */
static void scan_files(void **state)
{
    write_plain_nifti("slice.hdr.gz", 1, 2, 4, (float[]){1, 2, 3, 4, 5, 6, 7, 8});
    refuse_each(copy_scan, "slice.hdr.gz out.nii.gz");
    refuse_each(copy_scan, "photos/dog/1.png out.png");
    refuse_each(copy_scan, "image.npy out.npy");
}

static void reduced_precision(void **state)
{
    context_options.precision = "bf16";
    refuse_each(convolve, "direct");
    refuse_each(train, "net.txt");
    refuse_each(filter, "image.npy kernel.txt fft-fp16 out.npy");
}

static void planning(void **state)
{
    refuse_each(plan, "lenet5");
    refuse_each(rehearse, "filter=2,spatial=2");
    refuse_each(rehearse, "data=2,pipeline=2");
}

static int reset_options(void **state)
{
    context_options = test_options();
    context_options.threads = 1;
    context_options.notice = NULL;
    faults = 0;
    return 0;
}

static int check_faults(void **state)
{
    return faults;
}

static void write_data_sets(void)
{
    uint8_t bytes[12 * 3073], labels[12];
    for (int i = 0; i < COUNT_OF(bytes); i++)
        bytes[i] = labels[i % 12] = (uint8_t)(i % 3);
    write_file("cifar.bin", bytes, sizeof bytes);
    for (int i = 0; i < COUNT_OF(bytes); i++)
        bytes[i] = (uint8_t)(i * 37 % 251);
    make_parents("idx/");
    write_idx("idx/train-images.gz", 3, (int64_t[]){12, 8, 8}, bytes);
    write_idx("idx/train-labels", 1, (int64_t[]){12}, labels);
    make_parents("more/");
    write_idx("more/train-images", 3, (int64_t[]){12, 8, 8}, bytes + 128);
    write_idx("more/train-labels", 1, (int64_t[]){12}, labels);
    for (int i = 0; i < 4; i++) {
        char path[48];
        snprintf(path, sizeof path, "nested/data/val/val/%d/%c/1.png", i / 2, "abbc"[i]);
        write_flat_png(path, 2, 2, (uint8_t)i);
    }
    write_npy("image.npy", "|u1", "False", "(5, 7)", bytes, 35);
    float denormal[14 * 14];
    for (int i = 0; i < COUNT_OF(denormal); i++)
        denormal[i] = 1e-40F;
    write_npy("denormal.npy", "<f4", "False", "(14, 14)", denormal, sizeof denormal);
    write_text("table.csv", "label,a,b,c,d\nup,1,0,0,1\ndown,0.5,1,1,0\nup,0,1,0,1\n");
    write_png("photos/cat/1.png", 9, 9, PNG_COLOR_TYPE_RGB, 8, true, bytes);
    const int32_t palette[] = {0x102030, 0xff8000, 0, 0xff};
    write_gif("pictures/a/1.gif", 2, 3, palette, 1, labels, 6);
    write_bmp("pictures/a/2.bmp", 1, 2, (bmp_style){8, .palette = palette, .colours = 4},
              (uint32_t[]){1, 3});
    /* Only a lossy one: libwebp 1.2.4 crashes if it is refused memory in a lossless one. */
    write_webp("pictures/b/2.webp", 4, 4, 3, true, bytes);
    write_flat_png("listed/a.png", 2, 2, 1);
    write_flat_png("listed/b.png", 2, 2, 2);
    write_flat_png("listed/c.png", 2, 2, 3);
    write_text("listed/labels.csv", "id,label,patient\na,red fox,1\nb,old fox,2\nc,red fox,3\n");
    write_png("photos/dog/1.png", 8, 8, PNG_COLOR_TYPE_GRAY, 8, false, bytes);
    write_jpeg("photos/dog/2.jpg", 8, 12, (jpeg_style){JCS_RGB, JCS_YCbCr, false, 6}, bytes);

    char x[1024], y[1024];
    zip_t *zip = zip_open("arrays.npz", ZIP_CREATE, NULL);
    const size_t x_size = make_npy(x, "|u1", "False", "(12, 4, 4)", bytes, 192),
                 y_size = make_npy(y, "|u1", "False", "(12,)", labels, 12);
    zip_file_add(zip, "x_train.npy", zip_source_buffer(zip, x, x_size, 0), 0);
    zip_file_add(zip, "y_train.npy", zip_source_buffer(zip, y, y_size, 0), 0);
    assert_int_equal(zip_close(zip), 0);
}

static int set_up(void **state)
{
    if (enter_scratch_folder(state) || reset_options(state))
        return -1;
    setenv("TZ", "UTC0", 1); /* else each date in a zip archive makes libc copy the zone anew */
    write_data_sets();
    write_text("kernel.txt", "1 2 3\n4 5 1/7\n");
    write_text("small.txt", "pleat-model 1\nconv filters=2 kernel=3\nrelu\nmaxpool kernel=2\n"
                            "dense outputs=classes\n");
    write_text("net.txt", "pleat-model 1\nconv a filters=4 kernel=3 pad=1\nbatchnorm\nrelu b\n"
                          "add from=a,b\nmaxpool kernel=2\ndropout\ndense outputs=classes\n");
    made_things made = {0};
    ASSERT_OK(pleat_context_create(&context_options, &made.context, &last_error));
    ASSERT_OK(train_and_save(&made, "trained", &last_error));
    ASSERT_OK(pleat_model_export_onnx(made.context, made.model, "trained.onnx", NULL, &last_error));
    destroy(&made);
    return 0;
}

int main(int argc, char **argv)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, reset_options, check_faults)
    const struct CMUnitTest tests[] = {
        TEST(convolutions), TEST(data_sets), TEST(models),   TEST(onnx),
        TEST(training),     TEST(filtering), TEST(planning), TEST(reduced_precision),
        TEST(scan_files),   TEST(cases),     TEST(frames),
    };
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, set_up, leave_scratch_folder);
}
