#include "ops/batchnorm.h"
#include "definition.h"

/* The mean over a channel, in all samples, of (x - origin) to a power. */
static double moment(fp64_tensor x, int64_t c, double origin, int power)
{
    const int64_t pixels = shape_pixels(x.shape);
    double sum = 0;
    for (int64_t n = 0; n < x.n; n++)
        for (int64_t i = 0; i < pixels; i++)
            sum += pow(x.values[(n * x.shape.c + c) * pixels + i] - origin, power);
    return sum / (double)(x.n * pixels);
}

/* The biased variance normalises, and the unbiased one goes into the running estimate. */
static void forward(const op_call *call)
{
    const fp64_tensor x = call->x[0];
    const double count = (double)(x.n * shape_pixels(x.shape)), eps = setting_of(call, "eps"),
                 momentum = setting_of(call, "momentum");
    for (int64_t c = 0; c < x.shape.c; c++) {
        double mean = call->params[NORM_MEAN][c], variance = call->params[NORM_VARIANCE][c];
        if (call->learns) {
            mean = moment(x, c, 0, 1);
            variance = moment(x, c, mean, 2);
            call->updated[NORM_MEAN][c] += momentum * (mean - call->params[NORM_MEAN][c]);
            if (count > 1)
                call->updated[NORM_VARIANCE][c] +=
                    momentum * (variance * count / (count - 1) - call->params[NORM_VARIANCE][c]);
        }
        const double scale = call->params[NORM_WEIGHT][c] / sqrt(variance + eps);
        for (position p = {.c = c}; p.n < x.n; p.n++)
            for (int64_t i = 0; i < shape_pixels(x.shape); i++)
                at(call->y, p)[i] = (at(x, p)[i] - mean) * scale + call->params[NORM_BIAS][c];
    }
}

static const op_example examples[] = {{"19x9x7", "", .result = "19x9x7"},
                                      {"37", "eps=0.1 momentum=0.01", .result = "37"},
                                      {"3x11", "momentum=1", .result = "3x11", .input_scale = 4},
                                      {"2x3x4x5", "", .result = "2x3x4x5"},
                                      {"3", "momentum=2", .refusal = "momentum from 0 to 1"},
                                      {0}};

DEFINE_OP(batchnorm, forward, examples)
