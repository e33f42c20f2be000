/* A gradient is summed in three steps, which keeps each sum short: each thread's terms, chunks of
 * the threads' sums, and the chunks. */
#include "backend/gpu/slopes.h"

#include "backend/gpu/arrays.h"
#include "backend/gpu/kernels/slopes_params.h"

enum { CHUNK_THREADS = 1024 };

static int64_t threads_per_slope(int64_t count, int64_t slope_count)
{
    return ceil_div(count / slope_count, SLOPE_RUN_TERMS);
}

int64_t gpu_slopes_scratch(int64_t count, int64_t slope_count)
{
    const int64_t threads = threads_per_slope(count, slope_count);
    return (threads + ceil_div(threads, CHUNK_THREADS)) * slope_count;
}

void gpu_apply_slopes(gpu *g, const sloped_values *s, const float *slopes, int64_t slope_count,
                      float *gradient, float *scratch)
{
    const int64_t threads = threads_per_slope(s->count, slope_count);
    const slopes_params p = {.count = (int)s->count,
                             .slope_count = divisor_of(slope_count),
                             .threads = (int)(threads * slope_count)};
    if (!gradient) {
        GPU_LAUNCH(g, kernel_in("slopes", "apply_slopes"), grid_of_items(p.count), p, s->x, s->v,
                   slopes, s->result);
        return;
    }
    GPU_LAUNCH(g, kernel_in("slopes", "sum_slope_terms"), grid_of_threads(p.threads), p, s->x, s->v,
               slopes, s->result, scratch);
    const int64_t chunks = ceil_div(threads, CHUNK_THREADS);
    float *chunk_sums = chunks > 1 ? scratch + p.threads : gradient;
    sum_params in_chunks = plain_sum(threads, slope_count);
    in_chunks.chunk = (int)min64(threads, CHUNK_THREADS);
    gpu_sum(g, in_chunks, scratch, NULL, chunk_sums);
    if (chunks > 1)
        gpu_sum(g, plain_sum(chunks, slope_count), chunk_sums, NULL, gradient);
}
