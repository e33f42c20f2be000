/* Pairs of tiles that one plain FFT cannot serve. Their pixels are sorted by magnitude into layers,
 * whose results are added up, the highest first. A layer of few pixels spreads each of them over
 * its windows. Any other goes through an FFT, in doubles if floats would not do, and touches only
 * the results whose windows hold one of its pixels: so its error stays near it.
 *
 * The layers depend on the pixels alone, and all else on one filter, so no result depends on which
 * filters a rank has. */
#pragma once

#include "filter/certify.h"

/* Release it with free(). */
typedef struct layer_room layer_room;

/* The method with doubles. */
filter_method widened(const filter_method *m);

int64_t layer_room_bytes(const filter_method *m, int64_t k, int threads);
pleat_status layer_room_create(const filter_engine *e, layer_room **room, pleat_error *error);

/* Computes the filters that are `wanted`. Returns false, with the results unfinished, if that takes
 * e->wide_fft and there is none yet. */
bool filter_in_layers(const pair_survey *pair, const bool *wanted);
