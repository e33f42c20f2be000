/* One pass of a layer in oneDNN, with the memory formats and the algorithm that it picks itself. */
#pragma once

#include "layers.h"

typedef struct onednn_pass onednn_pass;

/* The arrays of a pass: its two sources (of x, dy and w, in that order), its result, and scratch.
 */
enum { FIRST_SOURCE, SECOND_SOURCE, RESULT, SCRATCH, PASS_ARRAYS };

onednn_pass *onednn_create(const bench_layer *layer, pleat_pass pass);
void onednn_destroy(onednn_pass *peer);

int64_t onednn_floats(const onednn_pass *peer, int array);
void onednn_bind(onednn_pass *peer, float *const arrays[PASS_ARRAYS]);
void onednn_run(const onednn_pass *peer);

/* Ends its threads, which would otherwise spin for some milliseconds on the cores that pleat needs.
 */
void onednn_release_cores(void);

/* Starts them again, so that no timed run does. */
void onednn_take_cores(void);

const char *onednn_algo(const onednn_pass *peer);
const char *onednn_version(void);
