/* Ranks as a grid of three axes, one for each way of splitting a network's work. */
#pragma once

#include "base/text.h"
#include "comm/comm.h"

/* Ranks along each axis. Those that work on the same images are neighbours, and each is one *part*
 * of the network: part = strip * filter + slice. */
typedef struct {
    int data, filter, spatial;
} rank_split;

static inline int split_parts(rank_split split)
{
    return split.filter * split.spatial;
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
    comm parts;    /* the ranks with the same images */
    comm data;     /* with the same part */
    comm strips;   /* with the same images and slice */
    comm replicas; /* with the same slice */
} rank_grid;

/* Collective. */
rank_grid grid_create(const comm *world, rank_split split);
void grid_free(rank_grid *grid);
