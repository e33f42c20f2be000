/* Channels fill the vectors. Sums take a short run of terms in floats, and add the runs in doubles,
 * so their error does not grow with their length. */
#include "kernels/multiply.h"

#include "kernels/isa/values.h"

enum { RUN_TERMS = 32 };

/* An operand within one sample. */
typedef struct {
    const value *start;
    broadcast_strides strides;
} factor;

INLINE factor factor_of(const multiplication *m, const void *values, broadcast_axes axes,
                        int64_t sample)
{
    const broadcast_strides strides = multiplication_strides(m, axes);
    return (factor){(const value *)values + sample * strides.sample, strides};
}

INLINE vec load_factor(const factor *f, int64_t pixel, int64_t channel, int64_t width)
{
    const value *from = f->start + pixel * f->strides.pixel;
    if (f->strides.channel)
        return values_load_n(from + channel, width);
    return vec_set(IS_BF16 ? bf16_to_float((bf16)*from) : (float)*from);
}

INLINE vec product_at(const factor factors[2], int64_t pixel, int64_t channel, int64_t width)
{
    return load_factor(&factors[0], pixel, channel, width) *
           load_factor(&factors[1], pixel, channel, width);
}

INLINE void store_sum(value *to, double sum)
{
    values_store_n(to, vec_set((float)sum), 1);
}

INLINE void store_products(const factor factors[2], range pixels, range channels, value *result,
                           int64_t pixel_stride)
{
    for (int64_t pixel = pixels.first; pixel < pixels.end; pixel++) {
        value *to = result + pixel * pixel_stride;
        int64_t c = channels.first;
        for (; c + LANES <= channels.end; c += LANES)
            values_store_n(to + c, product_at(factors, pixel, c, LANES), LANES);
        const int64_t rest = channels.end - c;
        if (rest > 0)
            values_store_n(to + c, product_at(factors, pixel, c, rest), rest);
    }
}

INLINE void sum_over_pixels(const factor factors[2], range pixels, range channels, value *result)
{
    double totals[MAX_SUMMED_CHANNELS] = {0};
    for (int64_t first = pixels.first; first < pixels.end; first += RUN_TERMS) {
        const int64_t end = min64(first + RUN_TERMS, pixels.end);
        for (int64_t c = channels.first; c < channels.end; c += LANES) {
            vec sums = vec_zero();
            for (int64_t pixel = first; pixel < end; pixel++)
                sums += product_at(factors, pixel, c, channels.end - c);
            FOR_UNROLLED (lane, LANES)
                totals[c - channels.first + lane] += sums[lane];
        }
    }
    for (int64_t c = channels.first; c < channels.end; c++)
        store_sum(result + c, totals[c - channels.first]);
}

INLINE ivec lanes_below(int64_t count)
{
    ivec lanes;
    FOR_UNROLLED (lane, LANES)
        lanes[lane] = (int32_t)lane;
    return lanes < (int32_t)count;
}

INLINE double sum_over_channels(const factor factors[2], int64_t pixel, int64_t channels)
{
    double total = 0;
    for (int64_t c = 0; c < channels;) {
        const int64_t end = min64(c + (int64_t)RUN_TERMS * LANES, channels);
        vec sums = vec_zero();
        for (; c + LANES <= end; c += LANES)
            sums += product_at(factors, pixel, c, LANES);
        /* A repeated operand fills the spare lanes too. */
        if (c < end)
            sums += vec_keep(lanes_below(end - c), product_at(factors, pixel, c, end - c));
        total += vec_sum(sums);
        c = end;
    }
    return total;
}

static void multiply(const multiplication *m, int64_t sample, range pixels, range channels)
{
    const factor factors[2] = {factor_of(m, m->a, m->a_axes, sample),
                               factor_of(m, m->b, m->b_axes, sample)};
    const broadcast_strides strides = multiplication_strides(m, m->result_axes);
    value *result = (value *)m->result + sample * strides.sample;
    if (m->result_axes == AXES_BOTH) {
        store_products(factors, pixels, channels, result, strides.pixel);
    } else if (m->result_axes == AXES_CHANNELS) {
        sum_over_pixels(factors, pixels, channels, result);
    } else {
        double total = 0;
        for (int64_t pixel = pixels.first; pixel < pixels.end; pixel++) {
            const double sum = sum_over_channels(factors, pixel, m->channels);
            if (m->result_axes == AXES_PIXELS)
                store_sum(result + pixel, sum);
            total += sum;
        }
        if (m->result_axes == AXES_NEITHER)
            store_sum(result, total);
    }
}

const multiply_kernels TYPED(multiply) = {multiply};
