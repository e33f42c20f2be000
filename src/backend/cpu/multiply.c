#include "backend/cpu/multiply.h"

enum { PIECE_VALUES = 8192 };

typedef struct {
    const multiply_kernels *kernels;
    multiplication m;
    int64_t pixels, channels; /* of a piece */
    int64_t down, across;     /* pieces of a sample */
} multiply_job;

/* The kernels' vectors are along the channels, so the pixels join those where they can. */
static multiplication with_long_channels(multiplication m)
{
    multiplication joined = m;
    joined.pixels = 1;
    joined.channels = m.pixels * m.channels;
    broadcast_axes *const tensors[] = {&joined.a_axes, &joined.b_axes, &joined.result_axes};
    for (int i = 0; i < COUNT_OF(tensors); i++) {
        const bool has_pixels = *tensors[i] & AXES_PIXELS,
                   has_channels = *tensors[i] & AXES_CHANNELS;
        if (has_pixels != has_channels && m.pixels > 1 && m.channels > 1)
            return m;
        *tensors[i] = (m.channels > 1 ? has_channels : has_pixels) ? AXES_BOTH : AXES_NEITHER;
    }
    return joined;
}

static void multiply_piece(const void *shared, int64_t item, int thread)
{
    const multiply_job *job = shared;
    const int64_t row = item / job->across;
    job->kernels->multiply(&job->m, row / job->down,
                           block_range(row % job->down, job->pixels, job->m.pixels),
                           block_range(item % job->across, job->channels, job->m.channels));
}

void cpu_multiply(const cpu_team *cpu, value_type type, const multiplication *m)
{
    multiply_job job = {.kernels = multiply_kernels_for(cpu->kernels, type),
                        .m = with_long_channels(*m)};
    const broadcast_axes kept = job.m.result_axes;
    job.channels = kept == AXES_BOTH       ? min64(job.m.channels, PIECE_VALUES)
                   : kept == AXES_CHANNELS ? MAX_SUMMED_CHANNELS
                                           : job.m.channels;
    job.pixels = kept & AXES_PIXELS ? ceil_div(PIECE_VALUES, job.channels) : job.m.pixels;
    job.down = ceil_div(job.m.pixels, job.pixels);
    job.across = ceil_div(job.m.channels, job.channels);
    parallel_for(cpu->threads, m->n * job.down * job.across, multiply_piece, &job);
}
