/* Classifies the frames of a video as they arrive, such as from
 *
 *     ffmpeg -i clip.mp4 -s 640x480 -pix_fmt rgb24 -f rawvideo - | classify_frames MODEL 640 480
 */
#include <pleat/pleat.h>
#include <stdio.h>
#include <stdlib.h>

static void check(pleat_status status, const pleat_error *error)
{
    if (status != PLEAT_OK) {
        fprintf(stderr, "%s\n", error->message);
        exit(1);
    }
}

int main(int argc, char **argv)
{
    pleat_frame frame;
    pleat_frame_init(&frame, sizeof frame);
    frame.format = PLEAT_FRAME_RGB;
    frame.width = argc == 4 ? strtol(argv[2], NULL, 10) : 0;
    frame.height = argc == 4 ? strtol(argv[3], NULL, 10) : 0;
    if (frame.width < 1 || frame.height < 1) {
        fprintf(stderr, "usage: %s MODEL WIDTH HEIGHT < FRAMES\n", argv[0]);
        return 2;
    }
    frame.row_stride = 3 * frame.width; /* a camera's rows may lie further apart */

    pleat_error error;
    pleat_context *context;
    pleat_model *model;
    pleat_predictor *predictor;
    check(pleat_context_create(NULL, &context, &error), &error);
    check(pleat_model_open(context, argv[1], NULL, &model, &error), &error);
    check(pleat_predictor_create(context, model, 1, &predictor, &error), &error);

    const pleat_model_info *info = pleat_model_get_info(model);
    const size_t rows = (size_t)frame.height, row_bytes = (size_t)frame.row_stride;
    uint8_t *pixels = calloc(rows, row_bytes);
    float *logits = calloc((size_t)info->outputs->values, sizeof *logits);
    double *probabilities = calloc((size_t)info->outputs->values, sizeof *probabilities);
    const int can_run = pixels && logits && probabilities && info->classes > 0;
    if (!can_run)
        fprintf(stderr, "%s\n", info->classes > 0 ? "out of memory" : "the model has no classes");
    frame.pixels = pixels;

    /* After the first frame, this loop allocates nothing. */
    for (int n = 0; can_run && fread(pixels, row_bytes, rows, stdin) == rows; n++) {
        check(pleat_predict_frame(predictor, &frame, logits, NULL, &error), &error);
        pleat_model_probabilities(model, logits, probabilities);
        int64_t best = 0;
        for (int64_t k = 1; k < info->classes; k++)
            best = probabilities[k] > probabilities[best] ? k : best;
        printf("frame %d\t%s\t%.4f\n", n, info->class_names[best], probabilities[best]);
    }

    free(probabilities);
    free(logits);
    free(pixels);
    pleat_predictor_destroy(predictor);
    pleat_model_destroy(model);
    pleat_context_destroy(context);
    return !can_run;
}
