#include "reference_net.h"

#include <math.h>
#include <stdlib.h>

#include "nn/op.h"
#include "nn/ops/conv.h"
#include "reference_conv.h"

static double pool_window(const node *n, image_shape in, const double *plane, int64_t p, int64_t q)
{
    const attributes *a = &n->attributes;
    double largest = -INFINITY, sum = 0, count = 0;
    for (int64_t r = 0; r < a->kernel[0]; r++) {
        for (int64_t s = 0; s < a->kernel[1]; s++) {
            const int64_t row = p * a->stride[0] - a->pad[0] + r,
                          col = q * a->stride[1] - a->pad[1] + s;
            const bool real = row >= 0 && row < in.h && col >= 0 && col < in.w;
            count += real || (a->count_pad && row < in.h + a->pad[2] && col < in.w + a->pad[3]);
            largest = real ? fmax(largest, plane[row * in.w + col]) : largest;
            sum += real ? plane[row * in.w + col] : 0;
        }
    }
    return n->op == &op_maxpool ? largest : sum / count;
}

static void convolve(const node *n, image_shape in, int64_t images, const double *weights,
                     double *x, double *y)
{
    conv_geometry g = {images, image_size(in),     n->shape.c,
                       1,      {1, 1, 1, 1, 1, 0}, {1, 1, 1, 1, 1, 0}};
    if (n->op == &op_conv && conv_node_geometry(n, in, images, &g, NULL) != PLEAT_OK)
        abort();
    reference_conv(&g, PLEAT_FORWARD, x, (double *)weights + n->params[0].offset,
                   n->param_count > 1 ? weights + n->params[1].offset : NULL, y);
}

static double element(const graph *g, const node *n, double *const *values, int64_t i)
{
    const double *x = values[n->inputs[0]];
    const image_shape in = g->nodes[n->inputs[0]].shape, out = n->shape;
    if (n->op == &op_maxpool || n->op == &op_avgpool)
        return pool_window(n, in, x + i / (out.h * out.w) * in.h * in.w, i / out.w % out.h,
                           i % out.w);
    if (n->op == &op_relu)
        return fmax(x[i], 0);
    if (n->op == &op_tanh)
        return tanh(x[i]);
    if (n->op != &op_add)
        abort();
    double sum = 0;
    for (int j = 0; j < n->input_count; j++)
        sum += values[n->inputs[j]][i];
    return sum;
}

double *reference_forward(const graph *g, const double *weights, const float *images, int64_t n)
{
    static double *values[MAX_NODES];
    for (int index = 0; index < g->count; index++) {
        const node *at = &g->nodes[index];
        const int64_t count = n * image_size(at->shape);
        double *y = values[index] = calloc((size_t)count, sizeof(double));
        if (at->op == &op_conv || at->op == &op_dense)
            convolve(at, g->nodes[at->inputs[0]].shape, n, weights, values[at->inputs[0]], y);
        else
            for (int64_t i = 0; i < count; i++)
                y[i] = index == 0 ? images[i] : element(g, at, values, i);
    }
    for (int index = 0; index < g->count - 1; index++)
        free(values[index]);
    return values[g->count - 1];
}

double reference_loss(const graph *g, const double *weights, const float *images,
                      const int32_t *labels, int64_t n)
{
    double *logits = reference_forward(g, weights, images, n), loss = 0;
    const int64_t classes = image_size(graph_output(g));
    for (int64_t i = 0; i < n; i++) {
        double total = 0;
        for (int64_t j = 0; j < classes; j++)
            total += exp(logits[i * classes + j]);
        loss += log(total) - logits[i * classes + labels[i]];
    }
    free(logits);
    return loss / (double)n;
}
