#include "reference_net.h"

#include <math.h>
#include <stdlib.h>

#include "graph/op.h"
#include "ops/batchnorm.h"
#include "reference_conv.h"

static bool is(const node *n, const char *name)
{
    return n->op && strcmp(n->op->name, name) == 0;
}

static double pool_window(const node *n, tensor_shape in, const double *plane, int64_t p, int64_t q)
{
    const axis_window *a = node_windows(n);
    const setting *counts = setting_named(n->op->settings, slice_of("count_pad"));
    double largest = -INFINITY, sum = 0, count = 0;
    for (int64_t r = 0; r < a[AXIS_H].taps; r++) {
        for (int64_t s = 0; s < a[AXIS_W].taps; s++) {
            const int64_t row =
                              p * a[AXIS_H].stride - a[AXIS_H].pad_before + r * a[AXIS_H].dilation,
                          col =
                              q * a[AXIS_W].stride - a[AXIS_W].pad_before + s * a[AXIS_W].dilation;
            const bool real = row >= 0 && row < in.h && col >= 0 && col < in.w;
            count += real || (counts && *setting_number(counts, n) &&
                              row < in.h + a[AXIS_H].pad_after && col < in.w + a[AXIS_W].pad_after);
            largest = real ? fmax(largest, plane[row * in.w + col]) : largest;
            sum += real ? plane[row * in.w + col] : 0;
        }
    }
    return is(n, "maxpool") ? largest : sum / count;
}

static void convolve(const node *n, tensor_shape in, int64_t images, const double *weights,
                     double *x, double *y)
{
    conv_geometry g = geometry_of_vectors(images, shape_values(in), n->shape.c, 1);
    if (is(n, "conv") && n->op->convolution(n, &in, images, &g, NULL) != PLEAT_OK)
        abort();
    reference_conv(&g, PLEAT_FORWARD, x, (double *)weights + n->params[0].offset,
                   n->param_count > 1 ? weights + n->params[1].offset : NULL, y);
}

static void normalize(const node *n, int64_t images, const double *weights, bool learns,
                      const double *x, double *y)
{
    const int64_t plane = shape_pixels(n->shape), count = images * plane;
    for (int64_t c = 0; c < n->shape.c; c++) {
        double mean = learns ? 0 : weights[n->params[2].offset + c],
               variance = learns ? 0 : weights[n->params[3].offset + c];
        for (int pass = learns ? 0 : 2; pass < 3; pass++) {
            for (int64_t i = 0; i < count; i++) {
                const int64_t at = (i / plane * n->shape.c + c) * plane + i % plane;
                if (pass == 0)
                    mean += x[at] / (double)count;
                else if (pass == 1)
                    variance += (x[at] - mean) * (x[at] - mean) / (double)count;
                else
                    y[at] = (x[at] - mean) / sqrt(variance + norm_epsilon(n)) *
                                weights[n->params[0].offset + c] +
                            weights[n->params[1].offset + c];
            }
        }
    }
}

/* The mean of the pixels that share some area with cell (p, q) of an even grid. */
static double cell_mean(tensor_shape in, tensor_shape grid, const double *plane, int64_t p,
                        int64_t q)
{
    double sum = 0, count = 0;
    for (int64_t i = 0; i < shape_pixels(in); i++) {
        const int64_t row = i / in.w, col = i % in.w;
        const bool inside = (row + 1) * grid.h > p * in.h && row * grid.h < (p + 1) * in.h &&
                            (col + 1) * grid.w > q * in.w && col * grid.w < (q + 1) * in.w;
        sum += inside ? plane[i] : 0;
        count += inside;
    }
    return sum / count;
}

static double joined(const graph *g, const node *n, double *const *values, int64_t i)
{
    int64_t at = i % shape_values(n->shape);
    const int *input = n->inputs;
    for (; at >= shape_values(g->nodes[*input].shape); input++)
        at -= shape_values(g->nodes[*input].shape);
    return values[*input][i / shape_values(n->shape) * shape_values(g->nodes[*input].shape) + at];
}

static double element(const graph *g, const node *n, double *const *values, int64_t i)
{
    const double *x = values[n->inputs[0]];
    const tensor_shape in = g->nodes[n->inputs[0]].shape, out = n->shape;
    if (is(n, "maxpool") || is(n, "avgpool"))
        return pool_window(n, in, x + i / (shape_pixels(out)) * shape_pixels(in), i / out.w % out.h,
                           i % out.w);
    if (is(n, "global_avgpool") || is(n, "adaptive_avgpool"))
        return cell_mean(in, out, x + i / (shape_pixels(out)) * shape_pixels(in), i / out.w % out.h,
                         i % out.w);
    if (is(n, "concat"))
        return joined(g, n, values, i);
    if (is(n, "flatten") || is(n, "dropout"))
        return x[i];
    if (is(n, "relu6"))
        return fmin(fmax(x[i], 0), 6);
    if (is(n, "silu") || is(n, "sigmoid"))
        return (is(n, "silu") ? x[i] : 1) / (1 + exp(-x[i]));
    if (is(n, "relu"))
        return fmax(x[i], 0);
    if (is(n, "tanh"))
        return tanh(x[i]);
    if (!is(n, "add"))
        abort();
    double sum = 0;
    for (int j = 0; j < n->input_count; j++)
        sum += values[n->inputs[j]][i];
    return sum;
}

double *reference_forward(const graph *g, const double *weights, const float *images, int64_t n,
                          int first_learning)
{
    static double *values[MAX_NODES];
    for (int index = 0; index < g->count; index++) {
        const node *at = &g->nodes[index];
        const int64_t count = n * shape_values(at->shape);
        double *y = values[index] = calloc((size_t)count, sizeof(double));
        if (is(at, "conv") || is(at, "dense"))
            convolve(at, g->nodes[at->inputs[0]].shape, n, weights, values[at->inputs[0]], y);
        else if (is(at, "batchnorm"))
            normalize(at, n, weights, index >= first_learning, values[at->inputs[0]], y);
        else
            for (int64_t i = 0; i < count; i++)
                y[i] = index == 0 ? images[i] : element(g, at, values, i);
    }
    for (int index = 0; index < g->count - 1; index++)
        free(values[index]);
    return values[g->count - 1];
}

double reference_loss(const graph *g, const double *weights, const float *images,
                      const int32_t *labels, int64_t n, int first_learning)
{
    double *logits = reference_forward(g, weights, images, n, first_learning), loss = 0;
    const int64_t classes = shape_values(graph_output(g));
    for (int64_t i = 0; i < n; i++) {
        double total = 0;
        for (int64_t j = 0; j < classes; j++)
            total += exp(logits[i * classes + j]);
        loss += log(total) - logits[i * classes + labels[i]];
    }
    free(logits);
    return loss / (double)n;
}
