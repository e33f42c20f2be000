#include "backend/gpu/multiply.h"

#include "backend/gpu/arrays.h"
#include "backend/gpu/kernels/multiply_params.h"

static factor_strides strides_for(const multiplication *m, broadcast_axes axes)
{
    const broadcast_strides strides = multiplication_strides(m, axes);
    return (factor_strides){(int)strides.sample, (int)strides.pixel, (int)strides.channel};
}

void gpu_multiply(gpu *g, const multiplication *m)
{
    const int64_t pixels = m->result_axes & AXES_PIXELS ? m->pixels : 1;
    const int64_t channels = m->result_axes & AXES_CHANNELS ? m->channels : 1;
    multiply_params p = {.a = strides_for(m, m->a_axes),
                         .b = strides_for(m, m->b_axes),
                         .pixels = divisor_of(pixels),
                         .channels = divisor_of(channels),
                         .count = (int)(m->n * pixels * channels),
                         .terms = (int)(m->pixels / pixels * (m->channels / channels)),
                         .summed_channels = divisor_of(m->channels / channels)};
    if (p.terms == 1) {
        GPU_LAUNCH(g, kernel_in("multiply", "multiply"), grid_of_items(p.count), p, m->a, m->b,
                   m->result);
        return;
    }
    p.lanes = gpu_lanes_of_sum(p.terms, channels);
    GPU_LAUNCH(g, kernel_in("multiply", "sum_products"),
               grid_of_threads((int64_t)p.count * p.lanes), p, m->a, m->b, m->result);
}
