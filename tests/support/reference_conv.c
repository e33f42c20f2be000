#include "reference_conv.h"

/* Everything that one weight touches in one image. */
static void apply_tap(const conv_geometry *g, pleat_pass pass, int64_t r, int64_t s, double *x,
                      double *w, double *y)
{
    const conv_axis *rows = &g->rows, *cols = &g->cols;
    for (int64_t p = 0; p < rows->out; p++) {
        const int64_t row = p * rows->stride - rows->pad + r * rows->dilation;
        for (int64_t q = 0; q < cols->out && row >= 0 && row < rows->in; q++) {
            const int64_t col = q * cols->stride - cols->pad + s * cols->dilation;
            if (col < 0 || col >= cols->in)
                continue;
            double *input = &x[row * cols->in + col], *output = &y[p * cols->out + q];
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
    const int64_t x_plane = g->rows.in * g->cols.in, y_plane = g->rows.out * g->cols.out;
    const int64_t channels = g->c / g->groups, filters = g->k / g->groups;
    for (int64_t i = 0; pass == PLEAT_FORWARD && i < g->n * g->k * y_plane; i++)
        y[i] = bias ? bias[i / y_plane % g->k] : 0;
    for (int64_t i = 0; pass == PLEAT_GRAD_INPUT && i < g->n * g->c * x_plane; i++)
        x[i] = 0;
    for (int64_t i = 0; pass == PLEAT_GRAD_WEIGHT && i < geometry_w_size(g); i++)
        w[i] = 0;

    for (int64_t n = 0; n < g->n; n++) {
        double *weight = w;
        for (int64_t k = 0; k < g->k; k++)
            for (int64_t c = k / filters * channels; c < (k / filters + 1) * channels; c++)
                for (int64_t r = 0; r < g->rows.taps; r++)
                    for (int64_t s = 0; s < g->cols.taps; s++)
                        apply_tap(g, pass, r, s, x + (n * g->c + c) * x_plane, weight++,
                                  y + (n * g->k + k) * y_plane);
    }
}
