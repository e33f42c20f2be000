/* Trains a U-Net to find discs in noisy images in memory, and segments a larger image with it.
 *
 *     cc segment.c $(pkg-config --cflags --libs pleat)
 */
#include <pleat/pleat.h>
#include <stdio.h>
#include <stdlib.h>

enum { CASES = 8, SIDE = 32, LARGE_SIDE = 100, RADIUS = 6, SPACING = 23 };

static uint8_t pixels[CASES][SIDE * SIDE], masks[CASES][SIDE * SIDE];
static uint8_t large[LARGE_SIDE * LARGE_SIDE], truth[LARGE_SIDE * LARGE_SIDE];

static pleat_error error;

static void must(pleat_status status)
{
    if (status == PLEAT_OK)
        return;
    fprintf(stderr, "segment: %s\n", error.message);
    exit(EXIT_FAILURE);
}

/* A grid of discs, which `shift` moves. */
static void draw_discs(int side, int shift, uint8_t *image, uint8_t *mask)
{
    static uint32_t noise = 1;
    for (int i = 0; i < side * side; i++) {
        const int y = (i / side + 3 * shift) % SPACING - SPACING / 2,
                  x = (i % side + 5 * shift) % SPACING - SPACING / 2;
        noise = noise * 1664525U + 1013904223U;
        mask[i] = x * x + y * y <= RADIUS * RADIUS;
        image[i] = (uint8_t)((noise >> 25) + (mask[i] ? 100 : 0));
    }
}

/* A scan has an axis for its one channel, and a mask has none. */
static pleat_array array_of(const uint8_t *values, int side, int rank)
{
    pleat_array array;
    pleat_array_init(&array, sizeof array);
    array.values = values;
    array.dtype = "|u1";
    array.rank = rank;
    array.shape[0] = 1;
    array.shape[rank - 2] = array.shape[rank - 1] = side;
    return array;
}

static pleat_model *train_unet(pleat_context *context)
{
    pleat_array scans[CASES], answers[CASES];
    for (int i = 0; i < CASES; i++) {
        draw_discs(SIDE, i, pixels[i], masks[i]);
        scans[i] = array_of(pixels[i], SIDE, 3);
        answers[i] = array_of(masks[i], SIDE, 2);
    }
    pleat_cases cases;
    pleat_cases_init(&cases, sizeof cases);
    cases.n = CASES;
    cases.scans = scans;
    cases.answers = answers;
    pleat_dataset *data;
    must(pleat_dataset_from_cases(context, &cases, NULL, &data, &error));

    /* The network takes its patch, depth, classes and scaling from the data. */
    pleat_model_options start;
    pleat_model_options_init(&start, sizeof start);
    start.data = data;
    start.width = 8;
    start.batch = 2;
    pleat_model *model;
    must(pleat_model_open(context, "unet", &start, &model, &error));

    pleat_train_options recipe;
    pleat_train_options_init(&recipe, sizeof recipe, model);
    recipe.batch = start.batch;
    recipe.steps = 60;
    recipe.learning_rate = 0.02;
    must(pleat_train(context, model, data, &recipe, &error));
    pleat_dataset_destroy(data);
    return model;
}

int main(void)
{
    pleat_context *context;
    must(pleat_context_create(NULL, &context, &error));
    pleat_model *model = train_unet(context);

    /* For a file, call pleat_windows_predict_file. */
    draw_discs(LARGE_SIDE, CASES, large, truth);
    const pleat_array image = array_of(large, LARGE_SIDE, 2);
    pleat_windows *windows;
    pleat_array mask;
    must(pleat_windows_create(context, model, NULL, &windows, &error));
    must(pleat_windows_predict_array(windows, &image, NULL, &mask, &error));

    const uint8_t *labels = mask.values;
    int both = 0, either = 0;
    for (int i = 0; i < LARGE_SIDE * LARGE_SIDE; i++) {
        both += labels[i] && truth[i];
        either += labels[i] + truth[i];
    }
    printf("Dice from %d windows: %.2f\n", (int)pleat_windows_get_info(windows)->windows,
           2.0 * both / either);

    pleat_free((void *)mask.values);
    pleat_windows_destroy(windows);
    pleat_model_destroy(model);
    pleat_context_destroy(context);
    return EXIT_SUCCESS;
}
