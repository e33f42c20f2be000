#include "model/save.h"

#include "comm/shared_file.h"
#include "model/model_file.h"
#include "model/onnx/onnx.h"

/* The ranks with the first share of the samples hold one copy of the model between them. */
static bool is_writer(const comm *world, rank_split split)
{
    return world->rank / split_parts(split) % split.data == 0;
}

pleat_status model_save(const pleat_context *context, const pleat_model *model, const char *path,
                        const pleat_save_options *options, pleat_error *error)
{
    const comm *world = &context->world;
    rank_split split;
    TRY(model_split_on(model, world, &split, error));
    const bool writes = is_writer(world, split);
    TRY(comm_agree(world, writes ? model_refresh(model, error) : PLEAT_OK, error));
    if (comm_any(world, writes && !model_is_finite(model)))
        return FAIL(
            error, PLEAT_ERROR_DIVERGED,
            "%s was not saved, because a weight is NaN or infinite; try a lower learning rate",
            path);
    if (!comm_all_same(world, options->dtype ? options->dtype : PLEAT_DTYPE_FP32))
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "%s: every rank must give the same dtype", path);
    if (model->check_health)
        TRY(model->check_health(model->trainer, context, error));
    comm writers = comm_split(world, writes);
    const pleat_status status =
        writes ? model_file_save(&writers, model, path, options, error) : PLEAT_OK;
    comm_free(&writers);
    return comm_agree(world, status, error);
}

pleat_status model_check_save(const pleat_context *context, const pleat_model *model,
                              const char *path, pleat_error *error)
{
    const comm *world = &context->world;
    rank_split split;
    TRY(model_split_on(model, world, &split, error));
    const bool writes = is_writer(world, split);
    comm writers = comm_split(world, writes);
    shared_file file;
    const bool tries = writes && writers.size > 1;
    const pleat_status status = tries ? shared_file_begin(&writers, path, &file, error) : PLEAT_OK;
    if (tries && status == PLEAT_OK)
        shared_file_finish(&file, PLEAT_ERROR_STOPPED, NULL);
    comm_free(&writers);
    return comm_agree(world, status, error);
}

pleat_status model_export(const pleat_context *context, const pleat_model *model, const char *path,
                          bool with_scaling, pleat_error *error)
{
    if (split_holders(model->split) > 1)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                    "%s: no rank holds the whole of a model that is split as %s; save it, and "
                    "export that file",
                    path, model->info.parallel);
    TRY(comm_agree(&context->world, model_refresh(model, error), error));
    return comm_agree(
        &context->world,
        context->world.rank == 0 ? onnx_save(model, path, with_scaling, error) : PLEAT_OK, error);
}
