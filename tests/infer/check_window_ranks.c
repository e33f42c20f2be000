/* Under mpirun -n 4: windows and cases that ranks share out give what one process does. */
#include <math.h>
#include <pleat/mpi.h>
#include <pleat/pleat.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CASES = 17, D = 9, H = 21, W = 14, VOXELS = D * H * W, CLASSES = 3 };

static const char network[] = "pleat-model 2\ninput 1x8x16x8\nconv filters=4 kernel=3 pad=1\n"
                              "instancenorm\nrelu\nconv filters=4 kernel=3 pad=1\nrelu\n"
                              "conv filters=4 kernel=1\nconv filters=3 kernel=1\n";
static float scans[CASES][VOXELS];
static uint8_t masks[CASES][VOXELS];
static pleat_error error;

static void check(int holds, const char *what)
{
    if (holds)
        return;
    fprintf(stderr, "failed: %s; %s\n", what, error.message);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

static pleat_dataset *make_cases(pleat_context *context, int64_t count)
{
    pleat_array images[CASES], answers[CASES];
    for (int i = 0; i < count; i++) {
        images[i] = (pleat_array){sizeof(pleat_array), scans[i], "<f4", 4, {1, D - i % 2, H, W}};
        answers[i] = (pleat_array){sizeof(pleat_array), masks[i], "|u1", 3, {D - i % 2, H, W}};
    }
    pleat_dataset *data;
    const pleat_cases cases = {sizeof cases, count, images, answers, NULL};
    check(!pleat_dataset_from_cases(context, &cases, NULL, &data, &error), "cases");
    return data;
}

typedef struct {
    pleat_tensor logits;
    pleat_array mask;
    pleat_evaluation *scores[2]; /* of too few cases to share out, and of enough */
} results;

static int stop_early(void *stops, int64_t done, int64_t total)
{
    return *(int *)stops && done > 0;
}

static results run(pleat_context *context, const char *split)
{
    pleat_dataset *few = make_cases(context, 2), *many = make_cases(context, CASES);
    pleat_model_options opening;
    pleat_model_options_init(&opening, sizeof opening);
    opening.data = many;
    opening.parallel = split;
    pleat_model *model;
    check(!pleat_model_parse(context, network, &opening, &model, &error), "a model");
    int stops = 0;
    pleat_window_options options = {sizeof options,         {8, 16, 8},
                                    .overlap = 0.5,         .memory_limit = 1,
                                    .progress = stop_early, .user = &stops};
    results r;
    pleat_windows *w;
    const pleat_tensor input = {5, {2, 1, D, H, W}, scans[0]};
    const pleat_array scan = {sizeof scan, scans[0], "<f4", 3, {D, H, W}};
    check(!pleat_windows_create(context, model, &options, &w, &error), "windows");
    stops = pleat_context_rank(context) == pleat_context_ranks(context) - 1;
    check(pleat_windows_predict_raw(w, &input, &r.logits, &error) == PLEAT_ERROR_STOPPED,
          "the last rank stops all");
    stops = 0;
    check(!pleat_windows_predict_raw(w, &input, &r.logits, &error), "logits");
    check(!pleat_windows_predict_array(w, &scan, NULL, &r.mask, &error), "a mask");
    check(!pleat_evaluate(context, model, few, &r.scores[0], &error), "scores of a few");
    options.overlap = 0;
    check(!pleat_evaluate_windows(context, model, many, &options, &r.scores[1], &error), "scores");
    pleat_windows_destroy(w);
    pleat_model_destroy(model);
    pleat_dataset_destroy(few);
    pleat_dataset_destroy(many);
    return r;
}

static void release(const results *r)
{
    pleat_free(r->logits.values);
    pleat_free((void *)r->mask.values);
    pleat_free(r->scores[0]);
    pleat_free(r->scores[1]);
}

/* A split of the network adds in another order, which may tip a voxel on the edge of two classes.
 */
static void compare(const results *r, const results *expected, const char *split, int is_exact)
{
    int tipped = 0;
    for (int i = 0; i < 2 * CLASSES * VOXELS; i++)
        check(fabsf(r->logits.values[i] - expected->logits.values[i]) <= (is_exact ? 0 : 1e-5F),
              split);
    for (int i = 0; i < VOXELS; i++)
        tipped +=
            ((const uint8_t *)r->mask.values)[i] != ((const uint8_t *)expected->mask.values)[i];
    check(tipped <= !is_exact, split);
    for (int set = 0; set < 2; set++) {
        const pleat_evaluation *a = r->scores[set], *b = expected->scores[set];
        check(a->windows == b->windows && b->dice > 0, split);
        for (int64_t i = 0; i < b->samples * CLASSES; i++)
            check(fabs(a->case_class_dice[i] - b->case_class_dice[i]) <= (is_exact ? 0 : 2e-3),
                  split);
    }
}

int main(void)
{
    for (int i = 0; i < CASES * VOXELS; i++) {
        scans[i / VOXELS][i % VOXELS] = (float)drand48();
        masks[i / VOXELS][i % VOXELS] = (uint8_t)(CLASSES * scans[i / VOXELS][i % VOXELS] * 0.999F);
    }
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &(int){0});
    pleat_context_options settings;
    pleat_context_options_init(&settings, sizeof settings);
    settings.threads = 1;
    pleat_context *alone, *all;
    check(!pleat_context_create(&settings, &alone, &error), "a context");
    check(!pleat_mpi_context_create(MPI_COMM_WORLD, &settings, &all, &error), "an MPI context");
    const results expected = run(alone, NULL);
    const char *const splits[] = {"data=4", "data=2,spatial=2", "data=2,filter=2",
                                  "data=2,pipeline=2"};
    for (int i = 0; i < 4; i++) {
        const results r = run(all, splits[i]);
        compare(&r, &expected, splits[i], i == 0);
        release(&r);
    }
    release(&expected);
    pleat_context_destroy(all);
    pleat_context_destroy(alone);
    MPI_Finalize();
    return 0;
}
