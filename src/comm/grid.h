/* Ranks as a grid of four axes, one for each way of splitting a network's work. */
#pragma once

#include "base/text.h"
#include "comm/comm.h"

/* Ranks along each axis. Those that work on the same images are neighbours, and each is one *part*
 * of the network: part = strip * filter + slice. A pipeline's *stages* lie furthest apart, because
 * they send the least: rank = (stage * data + its place along data) * parts + part. */
typedef struct {
    int data, filter, spatial;
    int pipeline; /* 0 means 1 */
} rank_split;

static inline int split_parts(rank_split split)
{
    return split.filter * split.spatial;
}

static inline int split_stages(rank_split split)
{
    return split.pipeline > 1 ? split.pipeline : 1;
}

/* The ranks that hold one copy of the model between them. */
static inline int split_holders(rank_split split)
{
    return split_parts(split) * split_stages(split);
}

/* Which of those a rank is: stage * parts + part. */
static inline int split_holder_at(rank_split split, int rank)
{
    const int parts = split_parts(split);
    return rank / (split.data * parts) * parts + rank % parts;
}

/* Reads "data=2,spatial=2". The ranks that remain go to the axis that is named without a size,
 * or else to data, if that is left out. */
pleat_status split_parse(const char *text, int ranks, rank_split *split, pleat_error *error);

/* The same form, without the axes of one rank. */
sizes_text split_format(rank_split split);

/* Both for a job that has no data axis. */
pleat_status split_parse_one_image(const char *text, int ranks, rank_split *split,
                                   pleat_error *error);
sizes_text split_format_one_image(rank_split split);

typedef struct {
    rank_split split;
    comm holders; /* the ranks with the same images */
    comm stages;  /* with the same images and part */
    /* The rest are of one stage. */
    comm parts;    /* with the same images */
    comm data;     /* with the same part */
    comm strips;   /* with the same images and slice */
    comm replicas; /* with the same slice */
} rank_grid;

/* Collective. With no transport, it is the grid of the first rank of the stage that has the world's
 * rank. */
rank_grid grid_create(const comm *world, rank_split split);
void grid_free(rank_grid *grid);
