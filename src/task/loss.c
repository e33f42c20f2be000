#include "task/loss.h"

#include <math.h>

double cross_entropy(const float *logits, int64_t classes, int64_t label, double smoothing,
                     float scale, float *gradient)
{
    float largest = logits[0];
    for (int64_t i = 1; i < classes; i++)
        largest = logits[i] > largest ? logits[i] : largest;
    const double each = smoothing / (double)classes;
    double margin = largest - (1 - smoothing) * logits[label];
    for (int64_t i = 0; i < classes && smoothing > 0; i++)
        margin -= each * logits[i];
    double total = 0;
    for (int64_t i = 0; i < classes; i++) {
        const float weight = expf(logits[i] - largest);
        total += weight;
        if (gradient)
            gradient[i] = weight;
    }
    for (int64_t i = 0; gradient && i < classes; i++)
        gradient[i] =
            (float)(gradient[i] / total - each - (i == label ? 1 - smoothing : 0)) * scale;
    return margin + log(total);
}

static double sigmoid(double logit)
{
    return 1 / (1 + exp(-logit));
}

double lone_probability(pleat_output_kind kind, double output)
{
    return kind == PLEAT_OUTPUT_PROBABILITIES ? output : sigmoid(output);
}

/* Each of these two gives a binary cross-entropy, and its derivative by the first argument. */

static double loss_of_logit(double logit, double target, double *slope)
{
    *slope = sigmoid(logit) - target;
    return fmax(logit, 0) - target * logit + log1p(exp(-fabs(logit)));
}

/* With the bounds of PyTorch's BCELoss. Rounding and dropout can take `p` past 1. */
static double loss_of_probability(double p, double target, double *slope)
{
    *slope = p <= 0 || p >= 1 ? 0 : (p - target) / fmax(p * (1 - p), 1e-12);
    if (!isfinite(p))
        return NAN;
    p = fmin(fmax(p, 0), 1);
    return -target * fmax(log(p), -100) - (1 - target) * fmax(log1p(-p), -100);
}

double binary_entropy(pleat_output_kind kind, double output, double target, double *slope)
{
    return kind == PLEAT_OUTPUT_SIGMOID ? loss_of_logit(output, target, slope)
                                        : loss_of_probability(output, target, slope);
}

double classification_loss(pleat_output_kind kind, const float *logits, int64_t outputs,
                           int64_t label, double smoothing, float scale, float *gradient)
{
    if (kind == PLEAT_OUTPUT_SOFTMAX)
        return cross_entropy(logits, outputs, label, smoothing, scale, gradient);
    const int64_t first_label = outputs == 1;
    const double each = smoothing / (double)(first_label + outputs);
    double total = 0;
    for (int64_t i = 0; i < outputs; i++) {
        const double target = each + (first_label + i == label ? 1 - smoothing : 0);
        double slope;
        total += binary_entropy(kind, logits[i], target, &slope);
        if (gradient)
            gradient[i] = (float)(slope * scale / (double)outputs);
    }
    return total / (double)outputs;
}

void output_probabilities(pleat_output_kind kind, const float *logits, int64_t outputs,
                          double *probabilities)
{
    double largest = -INFINITY, total = 0;
    for (int64_t i = 0; i < outputs; i++)
        largest = fmax(largest, logits[i]);
    for (int64_t i = 0; i < outputs; i++)
        total += exp(logits[i] - largest);
    for (int64_t i = 0; i < outputs; i++)
        probabilities[i] = kind == PLEAT_OUTPUT_SOFTMAX ? exp(logits[i] - largest) / total
                                                        : lone_probability(kind, logits[i]);
}
