/* The first look at a pair of tiles: what its pixels hold, and how faint each cell of them is. */
#pragma once

#include "filter/cpu_engine.h"

/* A pair of tiles, and what is known of its pixels. */
typedef struct {
    const filter_engine *e;
    crew crew;
    filter_block block;
    census pixels; /* its squares are those of the plane that has the most */
    bool finite;
    double faint; /* the least mean of a run, in the cells that have no run of zeros */
    /* In the scratch of the crew's first thread: */
    double *floors, *bounds; /* of cells of pixels, and on S for cells of results */
    census *parts;           /* one for each CELL rows of pixels */
    int64_t cells_row, cells_plane;
} pair_survey;

int64_t survey_bytes(const filter_method *m);

/* Unless `transform` is NULL, it also takes the rows through that, while they are in cache. */
pair_survey survey_pair(const filter_engine *e, crew workers, const filter_block *pair,
                        fft_pair *transform);

/* Of pair->parts, where each stands for one of those groups. */
census census_of_parts(const pair_survey *pair, row_groups groups);

/* What e->source_room must hold, for blocks that have a source in place of pixels. */
int64_t source_room_bytes(const filter_method *m, int threads);

/* Gives such a pair its pixels. The survey does without them, and so do most transforms. */
void fetch_pixels(pair_survey *pair);
