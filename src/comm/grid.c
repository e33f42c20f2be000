#include "comm/grid.h"

#include <stdio.h>

#include "base/arith.h"

static const char *const axis_names[] = {"data", "filter", "spatial"};

pleat_status split_parse(const char *text, int ranks, rank_split *split, pleat_error *error)
{
    int64_t sizes[3] = {0};
    for (slice rest = slice_of(text); rest.start;) {
        slice value = slice_cut(&rest, ",");
        const slice name = slice_trim(slice_cut(&value, "="));
        int axis = 0;
        while (axis < 3 && !slice_equals(name, axis_names[axis]))
            axis++;
        if (axis == 3 || sizes[axis] || !value.start ||
            !slice_to_sizes(slice_trim(value), &sizes[axis], 1) || sizes[axis] == 0)
            return FAIL(error, PLEAT_ERROR_ARGUMENT,
                        "'%.80s' is not a split; write auto, or sizes above 0 as in "
                        "data=2,filter=2,spatial=2",
                        text);
    }
    sizes[1] = max64(sizes[1], 1);
    sizes[2] = max64(sizes[2], 1);
    const int64_t parts = sizes[1] * sizes[2];
    if (ranks % parts != 0 || (sizes[0] && sizes[0] != ranks / parts))
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "the split %.80s takes %s%.0f ranks, not %d", text,
                    sizes[0] ? "" : "a multiple of ", (double)max64(sizes[0], 1) * (double)parts,
                    ranks);
    *split = (rank_split){(int)(ranks / parts), (int)sizes[1], (int)sizes[2]};
    return PLEAT_OK;
}

sizes_text split_format(rank_split split)
{
    const int sizes[] = {split.data, split.filter, split.spatial};
    sizes_text text = {"data=1"};
    size_t length = 0;
    for (int axis = 0; axis < 3; axis++)
        if (sizes[axis] > 1)
            length += (size_t)snprintf(text.chars + length, sizeof text.chars - length, "%s%s=%d",
                                       length ? "," : "", axis_names[axis], sizes[axis]);
    return text;
}

rank_grid grid_create(const comm *world, rank_split split)
{
    const int parts = split_parts(split);
    rank_grid grid = {.split = split};
    grid.parts = comm_split(world, world->rank / parts);
    grid.data = comm_split(world, world->rank % parts);
    grid.strips = comm_split(&grid.parts, world->rank % split.filter);
    grid.replicas = comm_split(world, world->rank % split.filter);
    if (!world->fabric->via) {
        grid.parts.size = parts;
        grid.data.size = split.data;
        grid.strips.size = split.spatial;
        grid.replicas.size = split.data * split.spatial;
    }
    return grid;
}

void grid_free(rank_grid *grid)
{
    comm_free(&grid->parts);
    comm_free(&grid->data);
    comm_free(&grid->strips);
    comm_free(&grid->replicas);
}
