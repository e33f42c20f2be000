/* Under mpirun, on 3 ranks of one host: they hold one copy of an array data set, and a rank that is
 * busy is not taken for silent. The argument is a folder to write in. */
#include <pleat/mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CHECK(condition)                                                               \
    do {                                                                               \
        if (!(condition)) {                                                            \
            fprintf(stderr, "line %d: %s: %s\n", __LINE__, #condition, error.message); \
            MPI_Abort(MPI_COMM_WORLD, 1);                                              \
            exit(1);                                                                   \
        }                                                                              \
    } while (0)

enum { IMAGES = 500, SIDE = 128, PIXELS = SIDE * SIDE, KIB_OF_IMAGES = IMAGES * PIXELS * 4 / 1024 };

static pleat_error error;

/* A line of /proc/self/status, in KiB. */
static long memory_of(const char *key)
{
    FILE *file = fopen("/proc/self/status", "r");
    CHECK(file);
    long kib = -1;
    for (char line[256]; fgets(line, sizeof line, file);)
        if (strncmp(line, key, strlen(key)) == 0)
            kib = strtol(line + strlen(key), NULL, 10);
    fclose(file);
    CHECK(kib >= 0);
    return kib;
}

static void write_arrays(const char *path, bool with_targets)
{
    const pleat_tensor images = {4, {IMAGES, 1, SIDE, SIDE}, pleat_alloc(KIB_OF_IMAGES * 1024L)};
    CHECK(images.values);
    for (int i = 0; i < IMAGES * PIXELS; i++)
        images.values[i] = (float)(i % 1009);
    const pleat_tensor labels = {1, {IMAGES}, images.values},
                       targets = {4, {IMAGES, 1, 2, 2}, images.values};
    CHECK(pleat_tensors_save(path, (const char *[]){"images", "labels"},
                             (pleat_tensor[]){images, with_targets ? targets : labels}, 2,
                             &error) == PLEAT_OK);
    pleat_free(images.values);
}

static void check_same_data(pleat_context *context, pleat_dataset *a, pleat_dataset *b)
{
    const pleat_dataset_info *x = pleat_dataset_get_info(a), *y = pleat_dataset_get_info(b);
    CHECK(x->n == y->n && x->n == IMAGES - IMAGES / 10 && x->source_id == y->source_id);
    CHECK(x->is_part == y->is_part && x->has_targets == y->has_targets && x->classes == y->classes);
    CHECK(strcmp(x->format, y->format) == 0 && strcmp(x->split, y->split) == 0);
    for (int64_t i = 0; i < x->classes; i++)
        CHECK(strcmp(x->class_names[i], y->class_names[i]) == 0);
    static float pixels[2][PIXELS];
    for (int64_t i = 0; i < x->n; i++) {
        CHECK(x->has_targets || x->labels[i] == y->labels[i]);
        for (int which = 0; which < 2; which++)
            CHECK(pleat_dataset_read(context, which ? a : b, i,
                                     &(pleat_tensor){4, {1, 1, SIDE, SIDE}, pixels[which]},
                                     &error) == PLEAT_OK);
        for (int at = 0; at < PIXELS; at++)
            CHECK(pixels[0][at] == pixels[1][at]);
    }
}

/* The loss of a fixed network, which depends on every target. */
static double loss_on(pleat_context *context, const pleat_dataset *data)
{
    pleat_model *model;
    pleat_evaluation *score;
    CHECK(pleat_model_parse(context, "pleat-model 2\ninput 1x128x128\navgpool kernel=64", NULL,
                            &model, &error) == PLEAT_OK);
    CHECK(pleat_evaluate(context, model, data, &score, &error) == PLEAT_OK);
    const double loss = score->loss;
    pleat_free(score);
    pleat_model_destroy(model);
    return loss;
}

static void check_sharing(pleat_context *ranks, pleat_context *alone, bool with_targets)
{
    const bool leads = pleat_context_rank(ranks) == 0;
    if (leads)
        write_arrays("arrays.npz", with_targets);
    MPI_Barrier(MPI_COMM_WORLD);
    const long peak = memory_of("VmHWM:"), shared = memory_of("RssShmem:");
    pleat_dataset *mapped, *own;
    CHECK(pleat_dataset_open(ranks, "arrays.npz", NULL, &mapped, &error) == PLEAT_OK);
    CHECK(leads || memory_of("VmHWM:") - peak < KIB_OF_IMAGES / 4);
    CHECK(pleat_dataset_open(alone, "arrays.npz", NULL, &own, &error) == PLEAT_OK);
    check_same_data(alone, mapped, own);
    CHECK(memory_of("RssShmem:") - shared > KIB_OF_IMAGES * 8 / 10);
    CHECK(!with_targets || loss_on(alone, mapped) == loss_on(alone, own));
    pleat_dataset_destroy(mapped);
    pleat_dataset_destroy(own);
    CHECK(memory_of("RssShmem:") - shared < KIB_OF_IMAGES / 4);
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK(!leads || remove("arrays.npz") == 0);
}

static void on_silence(void *user, const pleat_mpi_silence *silence)
{
    fprintf(stderr, "%s\n", silence->message);
    _exit(1);
}

static void check_patience(int64_t rank)
{
    pleat_mpi_watch *watch;
    CHECK(pleat_mpi_watch_start(MPI_COMM_WORLD, 0, on_silence, NULL, &watch, &error) ==
          PLEAT_ERROR_ARGUMENT);
    CHECK(pleat_mpi_watch_start(MPI_COMM_WORLD, 2, on_silence, NULL, &watch, &error) == PLEAT_OK);
    if (rank == 1)
        sleep(3);
    pleat_mpi_watch_stop(watch);
}

int main(int argc, char **argv)
{
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &(int){0});
    CHECK(argc == 2 && chdir(argv[1]) == 0);
    pleat_context *ranks, *alone;
    CHECK(pleat_mpi_context_create(MPI_COMM_WORLD, NULL, &ranks, &error) == PLEAT_OK);
    CHECK(pleat_context_create(NULL, &alone, &error) == PLEAT_OK);
    check_sharing(ranks, alone, false);
    check_sharing(ranks, alone, true);
    check_patience(pleat_context_rank(ranks));
    pleat_context_destroy(alone);
    pleat_context_destroy(ranks);
    MPI_Finalize();
    return 0;
}
