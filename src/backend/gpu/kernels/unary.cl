/* The OTHER_ACTIVATIONS of kernels/activation.h, whose code is too long for every kernel to have.
 */

DEVICE float sign_of(float x)
{
    return x > 0 ? 1 : x < 0 ? -1 : x;
}

DEVICE float other_function(int kind, float alpha, float beta, float x)
{
    switch (kind) {
    case ACTIVATION_SELU:
        return beta * (x > 0 ? x : alpha * expm1(x));
    case ACTIVATION_CELU:
        return x > 0 ? x : alpha * expm1(x / alpha);
    case ACTIVATION_SOFTSIGN:
        return x / (1 + fabs(x));
    case ACTIVATION_ABS:
        return fabs(x);
    case ACTIVATION_NEG:
        return -x;
    case ACTIVATION_SQRT:
        return sqrtf(x);
    case ACTIVATION_RECIPROCAL:
        return 1 / x;
    case ACTIVATION_POWER:
        return pow(x, alpha);
    case ACTIVATION_EXP:
        return expf(x);
    case ACTIVATION_LOG:
        return logf(x);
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
        return rint(x);
    default:
        return sign_of(x);
    }
}

DEVICE float other_derivative(int kind, float alpha, float beta, float x)
{
    switch (kind) {
    case ACTIVATION_SELU:
        return beta * (x > 0 ? 1 : alpha * expf(x));
    case ACTIVATION_CELU:
        return x > 0 ? 1 : expf(x / alpha);
    case ACTIVATION_SOFTSIGN:
        return 1 / ((1 + fabs(x)) * (1 + fabs(x)));
    case ACTIVATION_ABS:
        return sign_of(x);
    case ACTIVATION_NEG:
        return -1;
    case ACTIVATION_SQRT:
        return 0.5F / sqrtf(x);
    case ACTIVATION_RECIPROCAL:
        return -1 / (x * x);
    case ACTIVATION_POWER:
        return alpha == 0 ? 0 : alpha * pow(x, alpha - 1);
    case ACTIVATION_EXP:
        return expf(x);
    case ACTIVATION_LOG:
        return 1 / x;
    case ACTIVATION_ERF:
        return 1.12837917F * expf(-x * x);
    case ACTIVATION_SIN:
        return cos(x);
    case ACTIVATION_COS:
        return -sin(x);
    default:
        return 0;
    }
}

/* The same arguments as in arrays.cl, with a value to a thread. */
KERNEL(GROUP_THREADS) activate_other(INOUT(x), INOUT(addend), INOUT(y), PARAMS(array_params))
{
    LOCATE(x), LOCATE(addend), LOCATE(y);
    const int i = GROUP_X * GROUP_THREADS + THREAD;
    if (i < p.count)
        y[i] = other_function(p.kind, p.alpha, p.beta, addend ? x[i] + addend[i] : x[i]);
}

KERNEL(GROUP_THREADS) derive_other(IN(at), INOUT(dy), INOUT(dx), PARAMS(array_params))
{
    LOCATE(at), LOCATE(dy), LOCATE(dx);
    const int i = GROUP_X * GROUP_THREADS + THREAD;
    if (i < p.count)
        dx[i] = dy[i] * other_derivative(p.kind, p.alpha, p.beta, at[i]);
}
