#include "comm/grid.h"

#include <stdio.h>

#include "base/arith.h"

static const char *const axis_names[] = {"data", "filter", "spatial", "pipeline"};

enum { DATA, FILTER, SPATIAL, PIPELINE, AXES, THE_REST = -1 };

/* Leaves 0 for an axis that is not named. */
static bool read_sizes(const char *text, range axes, int64_t sizes[AXES])
{
    bool has_rest = false;
    for (slice rest = slice_of(text); rest.start;) {
        slice value = slice_cut(&rest, ",");
        const slice name = slice_trim(slice_cut(&value, "="));
        int64_t axis = axes.first;
        while (axis < axes.end && !slice_equals(name, axis_names[axis]))
            axis++;
        if (axis == axes.end || sizes[axis] || (has_rest && !value.start))
            return false;
        has_rest |= !value.start;
        sizes[axis] = THE_REST;
        if (value.start && (!slice_to_sizes(slice_trim(value), &sizes[axis], 1) || !sizes[axis]))
            return false;
    }
    if (!has_rest && axes.first == DATA && !sizes[DATA])
        sizes[DATA] = THE_REST;
    return true;
}

static pleat_status parse(const char *text, range axes, int ranks, rank_split *split,
                          pleat_error *error)
{
    int64_t sizes[AXES] = {0};
    if (!read_sizes(text, axes, sizes))
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "'%.80s' is not a split; write auto, or sizes above 0 as in "
                    "%sfilter=2,spatial=2%s",
                    text, axes.first == DATA ? "data=2," : "",
                    axes.end == AXES ? ",pipeline=2" : "");
    double given = 1;
    bool has_rest = false;
    for (int axis = 0; axis < AXES; axis++) {
        given *= (double)max64(sizes[axis], 1);
        has_rest |= sizes[axis] == THE_REST;
    }
    if (given > ranks || (has_rest ? ranks % (int)given != 0 : given < ranks))
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "the split %.80s takes %s%.0f rank%s, not %d",
                    text, has_rest ? "a multiple of " : "", given, given > 1 ? "s" : "", ranks);
    for (int axis = 0; axis < AXES; axis++)
        sizes[axis] = sizes[axis] == THE_REST ? ranks / (int)given : max64(sizes[axis], 1);
    *split = (rank_split){(int)sizes[DATA], (int)sizes[FILTER], (int)sizes[SPATIAL],
                          (int)sizes[PIPELINE]};
    return PLEAT_OK;
}

pleat_status split_parse(const char *text, int ranks, rank_split *split, pleat_error *error)
{
    return parse(text, (range){DATA, AXES}, ranks, split, error);
}

pleat_status split_parse_one_image(const char *text, int ranks, rank_split *split,
                                   pleat_error *error)
{
    return parse(text, (range){FILTER, PIPELINE}, ranks, split, error);
}

sizes_text split_format(rank_split split)
{
    const int sizes[] = {split.data, split.filter, split.spatial, split.pipeline};
    sizes_text text = {"data=1"};
    size_t length = 0;
    for (int axis = 0; axis < AXES; axis++)
        if (sizes[axis] > 1)
            length += (size_t)snprintf(text.chars + length, sizeof text.chars - length, "%s%s=%d",
                                       length ? "," : "", axis_names[axis], sizes[axis]);
    return text;
}

sizes_text split_format_one_image(rank_split split)
{
    return split_parts(split) > 1 ? split_format(split) : (sizes_text){"spatial=1"};
}

rank_grid grid_create(const comm *world, rank_split split)
{
    const int parts = split_parts(split);
    const int of_stage = split.data * parts, stage = world->rank / of_stage;
    rank_grid grid = {.split = split};
    grid.holders = comm_split(world, world->rank / parts % split.data);
    grid.stages = comm_split(world, world->rank % of_stage);
    grid.parts = comm_split(world, world->rank / parts);
    grid.data = comm_split(world, split_holder_at(split, world->rank));
    grid.strips = comm_split(&grid.parts, world->rank % split.filter);
    grid.replicas = comm_split(world, stage * split.filter + world->rank % split.filter);
    if (!world->fabric->via) {
        grid.holders.size = split_holders(split);
        grid.holders.rank = stage * parts;
        grid.stages.size = split_stages(split);
        grid.stages.rank = stage;
        grid.parts.size = parts;
        grid.data.size = split.data;
        grid.strips.size = split.spatial;
        grid.replicas.size = split.data * split.spatial;
    }
    return grid;
}

void grid_free(rank_grid *grid)
{
    comm_free(&grid->holders);
    comm_free(&grid->stages);
    comm_free(&grid->parts);
    comm_free(&grid->data);
    comm_free(&grid->strips);
    comm_free(&grid->replicas);
}
