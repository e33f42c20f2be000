/* Frames against files with the same pixels, embeddings against the layer that reads them, and the
 * files that `predict` saves of both. */
#include <png.h>

#include "data_files.h"
#include "model/model.h"
#include "shell.h"

enum { H = 23, W = 37, CLASSES = 3, FEATURES = 6 };

#define BODY "pleat-model 1\nconv filters=6 kernel=3\nrelu\n"
#define DENSE_HEAD "global_avgpool\ndropout\ndense outputs=3\n"

static pleat_model *parse(const char *text, int64_t channels)
{
    pleat_model *model;
    const pleat_model_options options = {sizeof options, .seed = 1, .input = {channels, 10, 12}};
    ASSERT_OK(pleat_model_parse(plain_context(), text, &options, &model, &last_error));
    return model;
}

/* The bytes of each format, as indices into RGBA. */
static const char *const layouts[] = {"012",  "210",  "0",    "0123", "2103",
                                      "3012", "3210", "0123", "2103"};

static void assert_frame_is_as_file(pleat_predictor *predictor, int format, const uint8_t *rgba)
{
    const int64_t bytes = (int64_t)strlen(layouts[format]);
    const int64_t stored = format >= PLEAT_FRAME_RGBX ? 3 : bytes;
    uint8_t file[4 * H * W];
    for (int64_t i = 0; i < stored * H * W; i++)
        file[i] = rgba[i / stored * 4 + i % stored];
    write_png("a.png", H, W,
              stored == 1   ? PNG_COLOR_TYPE_GRAY
              : stored == 3 ? PNG_COLOR_TYPE_RGB
                            : PNG_COLOR_TYPE_RGB_ALPHA,
              8, false, file);
    pleat_dataset *images;
    float wanted[CLASSES + FEATURES], got[CLASSES + FEATURES];
    ASSERT_OK(pleat_dataset_open_images(plain_context(), "a.png", NULL, &images, &last_error));
    ASSERT_OK(pleat_predict_embeddings(predictor, images, wanted, wanted + CLASSES, &last_error));
    pleat_dataset_destroy(images);

    const int64_t strides[] = {0, W * bytes + 5, -W * bytes - 1};
    for (int k = 0; k < COUNT_OF(strides); k++) {
        const int64_t stride = strides[k] ? strides[k] : W * bytes, span = (H - 1) * llabs(stride);
        uint8_t *memory = malloc((size_t)(span + W * bytes)), *top = memory + (stride < 0) * span;
        memset(memory, 0xee, (size_t)(span + W * bytes));
        for (int64_t i = 0; i < bytes * H * W; i++)
            top[i / (W * bytes) * stride + i % (W * bytes)] =
                rgba[i / bytes * 4 + layouts[format][i % bytes] - '0'];
        const pleat_frame frame = {sizeof frame, top, H, W, strides[k], format, 0};
        memset(got, 0, sizeof got);
        ASSERT_OK(pleat_predict_frame(predictor, &frame, got, got + CLASSES, &last_error));
        assert_memory_equal(got, wanted, sizeof got);
        free(memory);
    }
}

static void every_format_and_stride_gives_a_files_bits(void **state)
{
    uint8_t photo[4 * H * W], drawing[4 * H * W];
    rng r = {1};
    for (int i = 0; i < COUNT_OF(photo); i++) {
        photo[i] = (uint8_t)rng_below(&r, 256);
        drawing[i] = i % 4 == 3 ? photo[i] : (uint8_t)(20 * (i % 4));
    }
    /* Grey and colour models, which cover the input, crop bicubically, or pad. */
    for (int kind = 0; kind < 6; kind++) {
        pleat_model *model = parse(BODY DENSE_HEAD, kind % 2 ? 1 : 3);
        model->preprocessing.resize = kind < 2 ? 0 : kind < 4 ? 15 : 7;
        model->preprocessing.bicubic = kind / 2 == 1;
        model->preprocessing.standardize =
            kind < 4 ? PLEAT_STANDARDIZE_CHANNEL : PLEAT_STANDARDIZE_IMAGE;
        model->preprocessing.mean[0] = 0.4F;
        pleat_predictor *predictor;
        ASSERT_OK(pleat_predictor_create_for_embeddings(plain_context(), model, 1, &predictor,
                                                        &last_error));
        for (int format = 0; format < COUNT_OF(layouts); format++) {
            assert_frame_is_as_file(predictor, format, photo);
            assert_frame_is_as_file(predictor, format, drawing);
        }
        pleat_predictor_destroy(predictor);
        pleat_model_destroy(model);
    }
}

static void bad_frames_are_refused(void **state)
{
    pleat_model *model = parse(BODY DENSE_HEAD, 3), *of_bands = parse(BODY DENSE_HEAD, 5);
    pleat_predictor *predictor;
    ASSERT_OK(pleat_predictor_create(plain_context(), model, 1, &predictor, &last_error));
    const uint8_t pixels[12] = {0};
    float results[FEATURES];
    const struct {
        pleat_frame frame;
        const char *words;
    } cases[] = {{{sizeof(pleat_frame), pixels, 2, 2, .row_stride = 2}, "counts bytes, not pixels"},
                 {{sizeof(pleat_frame), pixels, 2, 2, .row_stride = INT64_MIN}, "cannot lie"},
                 {{sizeof(pleat_frame), pixels, 2, 2, .format = 9}, "unknown format"},
                 {{sizeof(pleat_frame), pixels, 0, .width = 2}, "has 0x2"},
                 {{sizeof(pleat_frame), pixels, INT64_MAX, .width = 2}, "to 2^27 pixels"},
                 {{sizeof(pleat_frame), NULL, 2, .width = 2}, "at NULL"},
                 {{8, pixels, 2, .width = 2}, "pleat_frame"}};
    for (int i = 0; i < COUNT_OF(cases); i++)
        ASSERT_FAILS(pleat_predict_frame(predictor, &cases[i].frame, results, NULL, &last_error),
                     PLEAT_ERROR_ARGUMENT, cases[i].words);
    const pleat_frame good = {sizeof good, pixels, 2, .width = 2};
    ASSERT_FAILS(pleat_predict_frame(predictor, &good, NULL, results, &last_error),
                 PLEAT_ERROR_ARGUMENT, "pleat_predictor_create_for_embeddings");
    pleat_predictor_destroy(predictor);
    ASSERT_OK(pleat_predictor_create(plain_context(), of_bands, 1, &predictor, &last_error));
    ASSERT_FAILS(pleat_predict_frame(predictor, &good, results, NULL, &last_error),
                 PLEAT_ERROR_DATA, "the model takes 5x10x12");
    pleat_predictor_destroy(predictor);
    pleat_model_destroy(model);
    pleat_model_destroy(of_bands);
}

static void the_last_layer_turns_embeddings_into_logits(void **state)
{
    enum { N = 5, MAP = FEATURES * 8 * 10 };
    static const char *const networks[] = {BODY DENSE_HEAD, BODY "dense outputs=3\n",
                                           BODY "conv filters=3 kernel=1\nglobal_avgpool\n"};
    float *x = random_floats(3L * 10 * 12 * N, &(rng){2}), logits[N * CLASSES], embeddings[N * MAP];
    for (int k = 0; k < COUNT_OF(networks); k++) {
        pleat_model *model = parse(networks[k], 3);
        const int64_t size = pleat_model_embedding_size(model);
        assert_int_equal(size, k == 1 ? MAP : FEATURES);
        pleat_predictor *predictor;
        ASSERT_OK(pleat_predictor_create_for_embeddings(plain_context(), model, 2, &predictor,
                                                        &last_error));
        ASSERT_OK(pleat_predict_tensor_embeddings(predictor, &(pleat_tensor){4, {N, 3, 10, 12}, x},
                                                  (float *[]){logits}, embeddings, &last_error));
        const parameter *head = model->graph.nodes[model->graph.count - 1 - (k == 2)].params;
        for (int64_t i = 0; i < COUNT_OF(logits); i++) {
            double sum = model->weights[head[BIAS].offset + i % CLASSES];
            for (int64_t j = 0; j < size; j++)
                sum += (double)model->weights[head[WEIGHT].offset + i % CLASSES * size + j] *
                       embeddings[i / CLASSES * size + j];
            ASSERT_NEAR(logits[i], sum, 1e-5);
        }
        pleat_predictor_destroy(predictor);
        pleat_model_destroy(model);
    }
    free(x);
}

static void write_model_and_photos(void)
{
    write_text("net.txt", "pleat-model 1\ninput 1x16x16\nconv filters=16 kernel=3\nrelu\n"
                          "conv filters=16 kernel=3\nrelu\n" DENSE_HEAD);
    write_text("names.txt", "=1+1\n-1\n\"a,\"\"b\"\"\"\n");
    write_flat_png("@photos/a;b.png", 4, 4, 10);
    for (int i = 0; i < 4; i++)
        write_flat_png((char[]){'p', '/', (char)('0' + i), 0}, 4, 4, (uint8_t)(60 * i));
}

static void a_table_is_safe_in_a_spreadsheet(void **state)
{
    write_model_and_photos();
    succeed("$P predict net.txt p @photos --classes names.txt --csv p/t.csv --json");
    char *table = read_file("p/t.csv", NULL), row[128];
    ASSERT_CONTAINS(table, "input,index,class,probability,p_=1+1,p_-1,\"p_a,\"\"b\"\"\"\np/0,0,");
    const json_t *last = json_array_get(json_object_get(result, "predictions"), 4);
    static const char *const cells[] = {"'=1+1", "-1", "\"a,\"\"b\"\"\""};
    snprintf(row, sizeof row, "\n\"'@photos/a;b.png\",0,%s,", cells[(int)number(last, "label")]);
    ASSERT_CONTAINS(table, row);
    ASSERT_NEAR(strtod(strstr(table, row) + strlen(row), NULL), number(last, "probability"), 1e-6);
    free(table);
    succeed("$P predict net.txt p --csv p/t.csv"); /* its own earlier table may be replaced */
    assert_int_equal(shell("$P predict net.txt p --csv p/0"), 2);
    write_text("labels.csv", "id,label\n0,cat\n");
    assert_int_equal(shell("$P predict net.txt p --csv labels.csv"), 2);
    ASSERT_CONTAINS(err, "--overwrite");
    assert_int_equal(shell("$P predict net.txt p --embeddings labels.csv"), 2);
    succeed("grep -q cat labels.csv && $P predict net.txt p --csv labels.csv --overwrite && grep "
            "-q ^input labels.csv");
    assert_int_equal(shell("$P predict net.txt p --embeddings net.txt"), 2);
    write_text("map.txt", BODY);
    assert_int_equal(shell("$P predict map.txt p --size 3x8x8 --embeddings e.npy"), 2);
    ASSERT_CONTAINS(err, "--logits FILE");
}

static void ranks_give_the_embeddings_of_one_process(void **state)
{
    write_model_and_photos();
    pleat_tensor alone, shared;
    succeed("$P predict net.txt p @photos --batch 3 --embeddings alone.npy");
    ASSERT_OK(pleat_tensor_load("alone.npy", &alone, &last_error));
    assert_true(alone.rank == 2 && alone.shape[0] == 5 && alone.shape[1] == 16);
    float wanted[5 * 16];
    memcpy(wanted, alone.values, sizeof wanted);
    pleat_free(alone.values);
    need_mpi();
    static const char *const splits[] = {"data", "filter", "spatial", "pipeline"};
    for (int i = 0; i < COUNT_OF(splits); i++) {
        char line[160];
        snprintf(line, sizeof line,
                 MPIRUN
                 " 2 $P predict net.txt p @photos --batch 3 --embeddings e.npy --parallel %s=2",
                 splits[i]);
        succeed(line);
        ASSERT_OK(pleat_tensor_load("e.npy", &shared, &last_error));
        for (int k = 0; k < COUNT_OF(wanted); k++)
            ASSERT_NEAR(shared.values[k], wanted[k], 1e-5);
        pleat_free(shared.values);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_format_and_stride_gives_a_files_bits),
        cmocka_unit_test(bad_frames_are_refused),
        cmocka_unit_test(the_last_layer_turns_embeddings_into_logits),
        cmocka_unit_test(a_table_is_safe_in_a_spreadsheet),
        cmocka_unit_test(ranks_give_the_embeddings_of_one_process),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_shell_folder);
}
