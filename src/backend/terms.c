#include "backend/terms.h"

#include "backend/cpu/terms.h"
#include "backend/gpu/terms.h"

/* Axes count from the innermost: channels, width, height, depth and samples. */
static int64_t size_along(const swept_tensor *t, int axis, int64_t samples)
{
    if (axis == TERM_LOOPS - 1)
        return t->has_no_batch ? 1 : samples;
    return axis == 0 ? t->shape.c : t->shape.size[SPATIAL_AXES - axis];
}

static bool continues(const term_loop *outer, const term_loop *inner)
{
    for (int i = 0; i < TERM_ARRAYS; i++)
        if (outer->steps[i] != inner->size * inner->steps[i])
            return false;
    return true;
}

static void find_loops(const swept_tensor *tensors, int64_t samples, term_loop *loops)
{
    int64_t steps[TERM_ARRAYS] = {1, 1, 1, 1};
    int count = 0;
    for (int axis = 0; axis < TERM_LOOPS; axis++) {
        term_loop loop = {.size = 1};
        loops[axis] = loop;
        for (int i = 0; i < TERM_ARRAYS; i++) {
            const int64_t size = size_along(&tensors[i], axis, samples);
            loop.size = max64(loop.size, size);
            loop.steps[i] = size > 1 ? steps[i] : 0;
            steps[i] *= size;
        }
        if (loop.size > 1 && count > 0 && continues(&loop, &loops[count - 1]))
            loops[count - 1].size *= loop.size;
        else if (loop.size > 1)
            loops[count++] = loop;
    }
}

void device_sweep(const compute_device *d, int64_t samples, term_sweep sweep)
{
    static void (*const run[BACKEND_COUNT])(const compute_device *, const term_loops *) = {
        [BACKEND_CPU] = cpu_sweep, [BACKEND_GPU] = gpu_sweep};
    const swept_tensor tensors[TERM_ARRAYS] = {sweep.a, sweep.b.values ? sweep.b : sweep.a,
                                               sweep.c.values ? sweep.c : sweep.a, sweep.result};
    term_loops loops = {sweep.term, sweep.fold, .times = sweep.times != 0 ? sweep.times : 1};
    for (int i = 0; i < TERM_ARRAYS; i++) {
        loops.arrays[i] = (void *)tensors[i].values;
        loops.types[i] = tensors[i].type;
    }
    find_loops(tensors, samples, loops.loops);
    if (samples > 0)
        run[d->kind](d, &loops);
}
