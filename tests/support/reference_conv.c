#include "reference_conv.h"

/* Everything that one weight touches in one sample. `tap` is its place along each axis. */
static void apply_tap(const conv_geometry *g, pleat_pass pass, const int64_t tap[SPATIAL_AXES],
                      double *x, double *w, double *y)
{
    const conv_axis *planes = &g->planes, *rows = &g->rows, *cols = &g->cols;
    for (int64_t line = 0; line < planes->out * rows->out; line++) {
        const int64_t plane = line / rows->out * planes->stride - planes->pad +
                              tap[AXIS_D] * planes->dilation,
                      row = line % rows->out * rows->stride - rows->pad +
                            tap[AXIS_H] * rows->dilation;
        if (plane < 0 || plane >= planes->in || row < 0 || row >= rows->in)
            continue;
        for (int64_t q = 0; q < cols->out; q++) {
            const int64_t col = q * cols->stride - cols->pad + tap[AXIS_W] * cols->dilation;
            if (col < 0 || col >= cols->in)
                continue;
            double *input = &x[(plane * rows->in + row) * cols->in + col],
                   *output = &y[line * cols->out + q];
            if (pass == PLEAT_FORWARD)
                *output += *input * *w;
            else if (pass == PLEAT_GRAD_INPUT)
                *input += *output * *w;
            else
                *w += *input * *output;
        }
    }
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

    for (int64_t n = 0; n < g->n; n++) {
        double *weight = w;
        for (int64_t k = 0; k < g->k; k++)
            for (int64_t c = k / filters * channels; c < (k / filters + 1) * channels; c++)
                for (int64_t t = 0; t < geometry_taps(g); t++)
                    apply_tap(g, pass,
                              (const int64_t[]){t / g->cols.taps / g->rows.taps,
                                                t / g->cols.taps % g->rows.taps, t % g->cols.taps},
                              x + (n * g->c + c) * x_plane, weight++, y + (n * g->k + k) * y_plane);
    }
}
