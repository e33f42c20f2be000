/* Trains LeNet-5 on images in memory: noisy pictures of a horizontal or a vertical bar.
 *
 *     cc train_from_memory.c $(pkg-config --cflags --libs pleat)
 */
#include <pleat/pleat.h>
#include <stdio.h>
#include <stdlib.h>

enum { SIZE = 28, TRAINING = 1000, HELD_OUT = 200, IMAGES = TRAINING + HELD_OUT };

static uint8_t pixels[IMAGES][SIZE][SIZE];
static int32_t labels[IMAGES];
static const char *const class_names[] = {"horizontal", "vertical"};

static void check(pleat_status status, const pleat_error *error)
{
    if (status != PLEAT_OK) {
        fprintf(stderr, "train_from_memory: %s\n", error->message);
        exit(EXIT_FAILURE);
    }
}

static void draw_images(void)
{
    uint32_t noise = 1;
    for (int i = 0; i < IMAGES; i++) {
        labels[i] = i % 2;
        for (int row = 0; row < SIZE; row++) {
            for (int col = 0; col < SIZE; col++) {
                noise = noise * 1664525U + 1013904223U;
                const int on_bar = (labels[i] ? col : row) == 2 + i % 23;
                pixels[i][row][col] = (uint8_t)((noise >> 25) + (on_bar ? 128 : 0));
            }
        }
    }
}

static pleat_dataset *make_dataset(int first, int count)
{
    pleat_images images;
    pleat_images_init(&images, sizeof images);
    images.n = count;
    images.c = 1;
    images.h = images.w = SIZE;
    images.type = PLEAT_PIXEL_U8;
    images.pixels = pixels[first];
    images.labels = labels + first;
    images.class_names = class_names;
    images.classes = 2;
    pleat_error error;
    pleat_dataset *dataset;
    check(pleat_dataset_from_memory(&images, &dataset, &error), &error);
    return dataset;
}

static int print_epochs(void *user, const pleat_progress *progress)
{
    if (progress->epoch_ended)
        printf("epoch %d: loss %.4f\n", (int)progress->epoch, progress->loss);
    return 0;
}

int main(void)
{
    draw_images();
    pleat_dataset *training = make_dataset(0, TRAINING),
                  *held_out = make_dataset(TRAINING, HELD_OUT);

    pleat_error error;
    pleat_context *context;
    check(pleat_context_create(NULL, &context, &error), &error);

    /* The model takes its input size, classes and pixel statistics from the data. */
    pleat_model_options start;
    pleat_model_options_init(&start, sizeof start);
    start.data = training;
    pleat_model *model;
    check(pleat_model_open(context, "lenet5", &start, &model, &error), &error);

    pleat_train_options recipe;
    pleat_train_options_init(&recipe, sizeof recipe, model);
    recipe.epochs = 3;
    recipe.batch = 50;
    recipe.learning_rate = 0.02;
    recipe.progress = print_epochs;
    check(pleat_train(context, model, training, &recipe, &error), &error);

    pleat_evaluation *score;
    check(pleat_evaluate(context, model, held_out, &score, &error), &error);
    printf("held-out accuracy: %.0f%%\n", 100 * score->accuracy);

    pleat_free(score);
    pleat_model_destroy(model);
    pleat_dataset_destroy(held_out);
    pleat_dataset_destroy(training);
    pleat_context_destroy(context);
    return EXIT_SUCCESS;
}
