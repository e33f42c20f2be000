/* Trains LeNet-5 on all ranks of a communicator.
 *
 *     mpicc train_on_ranks.c $(pkg-config --cflags --libs pleat-mpi)
 *     mpirun -n 4 ./a.out DATA [SPLIT]
 */
#include <pleat/mpi.h>
#include <stdio.h>

static pleat_status open_split(pleat_context *context, const char *path, pleat_split split,
                               pleat_dataset **data, pleat_error *error)
{
    pleat_dataset_options options;
    pleat_dataset_options_init(&options, sizeof options);
    options.split = split;
    return pleat_dataset_open(context, path, &options, data, error);
}

/* Every call is collective, and fails on all ranks or on none. */
static pleat_status train(pleat_context *context, const char *path, const char *split,
                          pleat_error *error)
{
    pleat_dataset *training = NULL, *held_out = NULL;
    pleat_model *model = NULL;
    pleat_evaluation *score = NULL;
    pleat_status status = open_split(context, path, PLEAT_SPLIT_TRAIN, &training, error);
    if (status == PLEAT_OK)
        status = open_split(context, path, PLEAT_SPLIT_HELD_OUT, &held_out, error);

    pleat_model_options options;
    pleat_model_options_init(&options, sizeof options);
    options.data = training;
    options.parallel = split;
    if (status == PLEAT_OK)
        status = pleat_model_open(context, "lenet5", &options, &model, error);
    if (status == PLEAT_OK)
        status = pleat_train(context, model, training, NULL, error);
    if (status == PLEAT_OK)
        status = pleat_evaluate(context, model, held_out, &score, error);
    if (status == PLEAT_OK && pleat_context_rank(context) == 0)
        printf("%s: accuracy %.0f%%\n", pleat_model_get_info(model)->parallel,
               100 * score->accuracy);

    pleat_free(score);
    pleat_model_destroy(model);
    pleat_dataset_destroy(held_out);
    pleat_dataset_destroy(training);
    return status;
}

int main(int argc, char **argv)
{
    int provided, rank;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    pleat_context *context;
    pleat_error error;
    pleat_status status = pleat_mpi_context_create(MPI_COMM_WORLD, NULL, &context, &error);
    if (status == PLEAT_OK)
        status = train(context, argc > 1 ? argv[1] : ".", argc > 2 ? argv[2] : NULL, &error);
    if (status != PLEAT_OK && rank == 0)
        fprintf(stderr, "%s\n", error.message);
    pleat_context_destroy(context);
    MPI_Finalize();
    return status != PLEAT_OK;
}
