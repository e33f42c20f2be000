#include "backend/gpu/terms.h"

#include "backend/gpu/arrays.h"
#include "backend/gpu/kernels/terms_params.h"

_Static_assert(NEST_LOOPS == TERM_LOOPS, "either nest may have all the loops");

static term_nest nest_of(const term_loops *sweep, bool folded)
{
    term_nest nest = {.indices = 1};
    for (const term_loop *loop = sweep->loops; loop < sweep->loops + TERM_LOOPS; loop++) {
        if (loop->size == 1 || is_folded(loop) != folded)
            continue;
        for (int i = 0; i < TERM_OPERANDS; i++)
            nest.steps[nest.count][i] = (int)loop->steps[i];
        nest.sizes[nest.count++] = divisor_of(loop->size);
        nest.indices *= (int)loop->size;
    }
    return nest;
}

void gpu_sweep(const compute_device *d, const term_loops *sweep)
{
    void *const *arrays = sweep->arrays;
    terms_params p = {.kept = nest_of(sweep, false),
                      .folded = nest_of(sweep, true),
                      .term = (int)sweep->term,
                      .fold = (int)sweep->fold,
                      .times = sweep->times,
                      /* -0 is the one float that changes no sum. */
                      .empty_total = sweep->fold == FOLD_SUM ? -0.0F : empty_total(sweep->fold)};
    if (p.folded.count == 0 && sweep->term == TERM_PRODUCT) {
        GPU_LAUNCH(d->gpu, kernel_in("terms", "multiply"), grid_of_items(p.kept.indices), p,
                   arrays[0], arrays[1], arrays[TERM_RESULT]);
        return;
    }
    /* Neighbouring threads take neighbouring values, whether those are terms or results. */
    const bool across = is_folded(&sweep->loops[0]);
    p.lanes = gpu_lanes_of_sum(p.folded.indices, across ? 1 : sweep->loops[0].size);
    p.lane_step = across ? 1 : GROUP_THREADS / p.lanes;
    GPU_LAUNCH(d->gpu, kernel_in("terms", "fold_terms"),
               grid_of_threads((int64_t)p.kept.indices * p.lanes), p, arrays[0], arrays[1],
               arrays[2], arrays[TERM_RESULT]);
}
