#include "kernels/picks.h"

#include "kernels/isa/values.h"

/* These share the loads of a term. */
enum { PIXELS_TOGETHER = 8 };

INLINE void take_term(const pick_term *term, const value *x, int64_t pixels, int64_t width, vec *v)
{
    ivec from, taken;
    memcpy(&from, term->from, sizeof from);
    memcpy(&taken, term->taken, sizeof taken);
    FOR_UNROLLED (i, pixels)
        v[i] =
            vec_select(taken, vec_permute(values_load_n(x + i * term->pitch, width), from), v[i]);
}

INLINE void pick_pixels(const channel_picks *p, int64_t first, int64_t pixels)
{
    const pick_term *term = p->terms;
    const int64_t channels = p->channels;
    value *y = (value *)p->result + first * channels;
    for (int64_t channel = 0; channel < channels; channel += LANES) {
        vec v[PIXELS_TOGETHER];
        FOR_UNROLLED (i, pixels)
            v[i] = vec_zero();
        do {
            const value *x =
                (const value *)p->inputs[term->input] + first * term->pitch + term->first;
            if (term->width == LANES)
                take_term(term, x, pixels, LANES, v);
            else
                take_term(term, x, pixels, term->width, v);
        } while (!term++->ends_vector);
        FOR_UNROLLED (i, pixels)
            values_store_n(y + i * channels + channel, v[i], channels - channel);
    }
}

static void pick_channels(const channel_picks *p)
{
    int64_t pixel = p->pixels.first;
    for (; pixel + PIXELS_TOGETHER <= p->pixels.end; pixel += PIXELS_TOGETHER)
        pick_pixels(p, pixel, PIXELS_TOGETHER);
    for (; pixel < p->pixels.end; pixel++)
        pick_pixels(p, pixel, 1);
}

const picks_kernels TYPED(picks) = {pick_channels};
