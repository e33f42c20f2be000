#include "kernels/plain_functions.h"

#include <math.h>

static double sign_of(double x)
{
    return x > 0 ? 1 : x < 0 ? -1 : x;
}

double plain_function(activation kind, activation_settings s, double x)
{
    switch (kind) {
    case ACTIVATION_SELU:
        return s.beta * (x > 0 ? x : s.alpha * expm1(x));
    case ACTIVATION_CELU:
        return x > 0 ? x : s.alpha * expm1(x / s.alpha);
    case ACTIVATION_SOFTSIGN:
        return x / (1 + fabs(x));
    case ACTIVATION_ABS:
        return fabs(x);
    case ACTIVATION_NEG:
        return -x;
    case ACTIVATION_SQRT:
        return sqrt(x);
    case ACTIVATION_RECIPROCAL:
        return 1 / x;
    case ACTIVATION_POWER:
        return pow(x, s.alpha);
    case ACTIVATION_EXP:
        return exp(x);
    case ACTIVATION_LOG:
        return log(x);
    case ACTIVATION_ERF:
        return erf(x);
    case ACTIVATION_SIN:
        return sin(x);
    case ACTIVATION_COS:
        return cos(x);
    case ACTIVATION_FLOOR:
        return floor(x);
    case ACTIVATION_CEIL:
        return ceil(x);
    case ACTIVATION_ROUND:
        return nearbyint(x);
    case ACTIVATION_SIGN:
        return sign_of(x);
    default:
        return x;
    }
}

double plain_derivative(activation kind, activation_settings s, double x)
{
    switch (kind) {
    case ACTIVATION_SELU:
        return s.beta * (x > 0 ? 1 : s.alpha * exp(x));
    case ACTIVATION_CELU:
        return x > 0 ? 1 : exp(x / s.alpha);
    case ACTIVATION_SOFTSIGN:
        return 1 / ((1 + fabs(x)) * (1 + fabs(x)));
    case ACTIVATION_ABS:
        return sign_of(x);
    case ACTIVATION_NEG:
        return -1;
    case ACTIVATION_SQRT:
        return 0.5 / sqrt(x);
    case ACTIVATION_RECIPROCAL:
        return -1 / (x * x);
    case ACTIVATION_POWER:
        return s.alpha == 0 ? 0 : s.alpha * pow(x, s.alpha - 1.0);
    case ACTIVATION_EXP:
        return exp(x);
    case ACTIVATION_LOG:
        return 1 / x;
    case ACTIVATION_ERF:
        return M_2_SQRTPI * exp(-x * x);
    case ACTIVATION_SIN:
        return cos(x);
    case ACTIVATION_COS:
        return -sin(x);
    default:
        return 0; /* of the step functions */
    }
}
