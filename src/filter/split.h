/* How ranks share a job. They form a grid: rank i has strip i / filter of the rows, and share
 * i % filter of the filters. */
#pragma once

#include "filter/problem.h"

typedef struct {
    int filter, spatial;
} filter_split;

/* Bytes that ranks send each other or read more than once. Pure arithmetic. Where the image is in
 * rank 0's memory and not in a file, the strips have to be sent too. */
double split_bytes_moved(const filter_problem *problem, filter_split split, bool image_in_memory);

/* `text` is as "filter=2,spatial=3". */
pleat_status filter_split_parse(const char *text, int ranks, filter_split *split,
                                pleat_error *error);

void split_name(filter_split split, char *name, size_t size);
