/* Decoding and scaling the next batch while the network works on this one. */
#pragma once

#include "data/samples.h"

typedef struct loader loader;

/* For runs of up to `capacity` samples. The source is copied. */
pleat_status loader_create(const cpu_team *cpu, const sample_source *source, int64_t capacity,
                           loader **made, pleat_error *error);
void loader_destroy(loader *l);

/* Starts on a run, which may be empty, and returns at once. The indices are copied. The run before
 * it must have been taken, and its images stay valid until this one is. */
void loader_request(loader *l, const sample_run *run);

/* Finishes the requested run on all the team's threads, and gives them as samples_render does. If
 * several files are bad, the error is that of the first in the run. */
pleat_status loader_take(loader *l, const float **images, pleat_error *error);
