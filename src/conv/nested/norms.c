/* The transform along the near axis where it also does a norm's work; see conv/deferred.h. A strip
 * is one share of the moments. */
#include "conv/nested/nested.h"

static const norm_transform *transform_of(const nesting *n)
{
    const axis_transform *plain = n->of_floats[near_axis(n)];
    return plain->taps == 3 && !n->choice.fft
               ? &norm_transforms_for(n->plan->cpu.kernels)->winograd[plain->size]
               : NULL;
}

bool does_norms(const nesting *n)
{
    return transform_of(n);
}

/* One part, with a column for each pixel of each plane. */
static axis_view columns_of(const nesting *n, const outer_view *v)
{
    const int near = near_axis(n), far = AXIS_D + AXIS_H - near;
    return (axis_view){.channels = v->channels,
                       .inner = v->columns,
                       .outer = {range_size(v->real[far]), v->pixel[far], outer_step(n, v, far)},
                       .pixel = v->pixel[near],
                       .point = outer_step(n, v, near),
                       .real = v->real[near],
                       .bias = v->bias,
                       .streams = v->streams};
}

float normalize_outer(const nesting *n, const deferred_source *source, int64_t first_value,
                      outer_view view, float *points)
{
    const tensor_side side = n->source.side;
    const int far = AXIS_D + AXIS_H - near_axis(n);
    const axis_view all = columns_of(n, &view);
    const int64_t parts = view.parts.count, first = first_value % side.channels;
    float peak = 0;
    view.parts.count = 1;
    for (int64_t part = 0; part < parts; part++, points += view.parts.b) {
        const int64_t start = first + part * view.parts.a;
        for (int64_t c = 0, step; c < view.channels;) {
            const deferred_tensor t =
                deferred_at(source, side_pixels(side), first_value / side.channels,
                            (range){start + c, start + view.channels}, &step);
            axis_view own = all;
            own.channels = t.channels;
            own.pixel = all.pixel / side.channels * step;
            own.inner.a = step;
            own.outer.a = all.outer.a / side.channels * step;
            peak += transform_of(n)->of_data(&own, &t.norms, t.values,
                                             points + view.real[far].first * all.outer.b + c);
            c += t.channels;
        }
        transform_far(n, OF_DATA, &view, points);
    }
    return peak / (float)max64(range_size(all.real), 1);
}

void gather_outer(const nesting *n, const conv_call *call, int64_t strip, int64_t channel,
                  const outer_view *view, float *pixels, float *points)
{
    const axis_view columns = columns_of(n, view);
    const int64_t count = columns.inner.count * columns.outer.count * range_size(columns.real);
    running_moments moments = share_moments(call->moments, n->result.channels, strip, channel);
    moments.is_new = true;
    if (channel == 0)
        *share_pixels(call->moments, n->result.channels, strip) = (float)count;
    transform_far(n, TO_OUTPUT, view, points);
    transform_of(n)->to_output(&columns, &moments, points, pixels);
}
