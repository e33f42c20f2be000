#include "nn/loss.h"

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

double classification_loss(pleat_output_kind kind, const float *logits, int64_t outputs,
                           int64_t label, double smoothing, float scale, float *gradient)
{
    if (kind == PLEAT_OUTPUT_SOFTMAX)
        return cross_entropy(logits, outputs, label, smoothing, scale, gradient);
    const int64_t first_label = outputs == 1;
    const double each = smoothing / (double)(first_label + outputs);
    double total = 0;
    for (int64_t i = 0; i < outputs; i++) {
        const double logit = logits[i];
        const double target = each + (first_label + i == label ? 1 - smoothing : 0);
        total += fmax(logit, 0) - target * logit + log1p(exp(-fabs(logit)));
        if (gradient)
            gradient[i] = (float)((sigmoid(logit) - target) * scale / (double)outputs);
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
        probabilities[i] =
            kind == PLEAT_OUTPUT_SOFTMAX ? exp(logits[i] - largest) / total : sigmoid(logits[i]);
}

verdict judge_sample(pleat_output_kind kind, const float *logits, int64_t outputs, int32_t label)
{
    verdict v = {.loss = classification_loss(kind, logits, outputs, label, 0, 0, NULL)};
    if (outputs == 1) {
        v.prediction = logits[0] > 0;
        v.ahead = v.prediction != label;
        v.probability = sigmoid(fabsf(logits[0]));
        return v;
    }
    for (int32_t i = 0; i < outputs; i++) {
        v.prediction = logits[i] > logits[v.prediction] ? i : v.prediction;
        v.ahead += logits[i] > logits[label] || (logits[i] == logits[label] && i < label);
    }
    const double best = logits[v.prediction];
    v.probability =
        kind == PLEAT_OUTPUT_SOFTMAX ? exp(best - logits[label] - v.loss) : sigmoid(best);
    return v;
}
