#include "filter/split.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"

double split_bytes_moved(const filter_problem *problem, filter_split split, bool image_in_memory)
{
    const raster_shape *in = &problem->image;
    const double row = (double)(raster_planes(in) * in->w * in->value_bytes);
    const double bank = (double)(problem->k * problem->r * problem->s) * sizeof(double);
    const double halos = (split.spatial - 1) * (double)(problem->r - 1) * row;
    const double strips = (double)in->h * row + halos;
    const double broadcast = (split.filter - 1) * strips;
    const double handed_out = image_in_memory ? (strips - halos) * (1 - 1.0 / split.spatial) : 0;
    return halos + broadcast + handed_out + bank * (split.spatial - 1.0 / split.filter);
}

/* A bare name stands for all ranks. */
pleat_status filter_split_parse(const char *text, int ranks, filter_split *split,
                                pleat_error *error)
{
    int64_t counts[2] = {0, 0};
    for (slice rest = slice_of(text); rest.start;) {
        slice value = slice_cut(&rest, ",");
        const slice name = slice_trim(slice_cut(&value, "="));
        int64_t *const count = &counts[slice_equals(name, "spatial")], given = ranks;
        if ((count == counts && !slice_equals(name, "filter")) || *count ||
            (value.start && !slice_to_sizes(value, &given, 1)) || given < 1)
            return FAIL(error, PLEAT_ERROR_ARGUMENT,
                        "the split is auto, filter=N, spatial=N or filter=N,spatial=M, not '%s'",
                        text);
        *count = given;
    }
    *split = (filter_split){(int)max64(counts[0], 1), (int)max64(counts[1], 1)};
    const int64_t needed = (int64_t)split->filter * split->spatial;
    if (needed != ranks)
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "the split %s is for %" PRId64
                    " rank%s, but there %s %d; use mpirun -n %" PRId64,
                    text, needed, needed > 1 ? "s" : "", ranks > 1 ? "are" : "is", ranks, needed);
    return PLEAT_OK;
}

void split_name(filter_split split, char *name, size_t size)
{
    if (split.filter > 1 && split.spatial > 1)
        snprintf(name, size, "filter=%d,spatial=%d", split.filter, split.spatial);
    else if (split.filter > 1)
        snprintf(name, size, "filter=%d", split.filter);
    else
        snprintf(name, size, "spatial=%d", split.spatial);
}
