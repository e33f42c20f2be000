/* Running the network on all windows of a scan, and joining their results. */
#pragma once

#include "infer/windows/plan.h"
#include "infer/windows/slab.h"

/* Only the first rank's sink is called, and it gets each row once. `held_bytes` is what the caller
 * holds meanwhile, and counts toward the memory limit. Sets the windows' part of w->info.
 * Collective. */
pleat_status sweep_windows(pleat_windows *w, const window_plan *plan, const window_source *source,
                           const band_sink *sink, int64_t held_bytes, pleat_error *error);
