/* Which tensors a pattern such as "*,!fc" keeps from learning. */
#pragma once

#include "graph/graph.h"

/* `patterns` may be NULL. Statistics and constants are never learnt, and count as frozen. */
bool is_frozen(const char *patterns, const node *n, int index);

/* Marks, by number, the nodes of which no tensor learns. */
void list_frozen_nodes(const char *patterns, const graph *g, bool *frozen);

/* Refuses a pattern that matches nothing, and patterns that part a tie or leave nothing to learn.
 */
pleat_status check_freeze(const char *patterns, const graph *g, pleat_error *error);
