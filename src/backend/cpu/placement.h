/* Sharing a node's cores among the ranks on it. */
#pragma once

#include "base/system.h"
#include "comm/comm.h"

typedef struct {
    int threads;    /* that this rank should run, if it is not told */
    bool asked;     /* for by OMP_NUM_THREADS */
    int own_cores;  /* that its affinity allows */
    int node_cores; /* that the node's ranks could have between them */
    char text[192]; /* as in "node7, cores 0-3,8" */
} placement;

/* Collective over the ranks of a node. */
placement placement_find(const comm *node);
