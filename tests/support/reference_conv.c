#include "reference_conv.h"

/* The outputs whose tap lies inside the input, and the input that output 0 would read. */
typedef struct {
    int64_t first, end, origin;
} reach;

static reach reach_of(const conv_axis *axis, int64_t tap)
{
    reach r = {0, axis->out, tap * axis->dilation - axis->pad};
    while (r.first < r.end && r.origin + r.first * axis->stride < 0)
        r.first++;
    while (r.first < r.end && r.origin + (r.end - 1) * axis->stride >= axis->in)
        r.end--;
    return r;
}

static void apply_to_line(pleat_pass pass, int64_t count, double *x, int64_t stride, double *w,
                          double *y)
{
    double weight = *w;
    if (pass == PLEAT_FORWARD)
        for (int64_t q = 0; q < count; q++)
            y[q] += x[q * stride] * weight;
    else if (pass == PLEAT_GRAD_INPUT)
        for (int64_t q = 0; q < count; q++)
            x[q * stride] += y[q] * weight;
    else {
        for (int64_t q = 0; q < count; q++)
            weight += x[q * stride] * y[q];
        *w = weight;
    }
}

/* Everything that one weight touches in one sample. */
static void apply_tap(const conv_geometry *g, pleat_pass pass, reach planes, reach rows, reach cols,
                      double *x, double *w, double *y)
{
    const int64_t col = cols.origin + cols.first * g->cols.stride;
    for (int64_t o = planes.first; o < planes.end && cols.first < cols.end; o++) {
        for (int64_t p = rows.first; p < rows.end; p++) {
            const int64_t plane = planes.origin + o * g->planes.stride,
                          row = rows.origin + p * g->rows.stride;
            apply_to_line(pass, cols.end - cols.first,
                          &x[(plane * g->rows.in + row) * g->cols.in + col], g->cols.stride, w,
                          &y[(o * g->rows.out + p) * g->cols.out + cols.first]);
        }
    }
}

/* All weights between one channel and one filter. */
static void apply_taps(const conv_geometry *g, pleat_pass pass, double *x, double *w, double *y)
{
    for (int64_t t = 0; t < g->planes.taps; t++)
        for (int64_t r = 0; r < g->rows.taps; r++)
            for (int64_t s = 0; s < g->cols.taps; s++)
                apply_tap(g, pass, reach_of(&g->planes, t), reach_of(&g->rows, r),
                          reach_of(&g->cols, s), x, w++, y);
}

void reference_conv(const conv_geometry *g, pleat_pass pass, double *x, double *w,
                    const double *bias, double *y)
{
    const int64_t x_plane = shape_pixels(geometry_x_shape(g)),
                  y_plane = shape_pixels(geometry_y_shape(g));
    const int64_t channels = g->c / g->groups, filters = g->k / g->groups;
    for (int64_t i = 0; pass == PLEAT_FORWARD && i < g->n * g->k * y_plane; i++)
        y[i] = bias ? bias[i / y_plane % g->k] : 0;
    for (int64_t i = 0; pass == PLEAT_GRAD_INPUT && i < g->n * g->c * x_plane; i++)
        x[i] = bias ? bias[i / x_plane % g->c] : 0;
    for (int64_t i = 0; pass == PLEAT_GRAD_WEIGHT && i < geometry_w_size(g); i++)
        w[i] = 0;

    for (int64_t n = 0; n < g->n; n++)
        for (int64_t k = 0; k < g->k; k++)
            for (int64_t c = 0; c < channels; c++)
                apply_taps(g, pass, x + (n * g->c + k / filters * channels + c) * x_plane,
                           w + (k * channels + c) * geometry_taps(g), y + (n * g->k + k) * y_plane);
}
