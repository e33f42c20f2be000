/* How ranks share a job. They form a grid: rank i has strip i / filter of the rows, and share
 * i % filter of the filters. */
#pragma once

#include "comm/grid.h"
#include "filter/problem.h"

/* Bytes that ranks send each other or read more than once. Pure arithmetic. Where the image is in
 * rank 0's memory and not in a file, the strips have to be sent too. */
double split_bytes_moved(const filter_problem *problem, rank_split split, bool image_in_memory);
