#include "comm/timeline.h"

#include "api/api.h"
#include "backend/context.h"
#include "base/memory.h"

static int64_t rank_of_row(int64_t row, int64_t rows, int64_t ranks)
{
    return share_range(row, rows, ranks).first;
}

static pleat_status gather(const pleat_context *context, timeline *lines, int64_t count,
                           pleat_timeline **made, pleat_error *error)
{
    const comm *world = &context->world;
    for (int64_t i = 0; i < count; i++) {
        lines[i] = context->fabric.recorder->line;
        comm_broadcast(world, &lines[i], sizeof *lines, (int)rank_of_row(i, count, world->size));
    }
    pleat_timeline_row *rows;
    TRY(timeline_publish(lines, count, made, &rows, error));
    for (int64_t i = 0; i < count; i++)
        rows[i].rank = rank_of_row(i, count, world->size);
    return PLEAT_OK;
}

pleat_status pleat_context_timeline(pleat_context *context, pleat_timeline **made,
                                    pleat_error *error)
{
    REQUIRE(made);
    *made = NULL;
    REQUIRE(context);
    const comm *world = &context->world;
    const step_recorder *recorder = context->fabric.recorder;
    if (!recorder)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                    "only a context of several ranks records a time line");
    const int64_t count = min64(world->size, PLEAT_TIMELINE_MAX_ROWS);
    timeline *lines = memory_zeroed(count, sizeof *lines);
    pleat_status status =
        recorder->line.seconds == 0
            ? FAIL(error, PLEAT_ERROR_ARGUMENT,
                   "this context has run no training step on a full batch, so it has no time line")
        : !lines ? FAIL_MEMORY(error, count * (int64_t)sizeof *lines, "the time line")
                 : PLEAT_OK;
    status = comm_agree(world, status, error);
    if (status == PLEAT_OK)
        status = comm_agree(world, gather(context, lines, count, made, error), error);
    free(lines);
    if (status != PLEAT_OK) {
        free(*made);
        *made = NULL;
    }
    return status;
}
