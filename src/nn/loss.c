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
