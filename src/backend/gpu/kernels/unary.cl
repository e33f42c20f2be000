/* The OTHER_ACTIVATIONS of kernels/activation.h, whose code is too long for every kernel to have.
 */

DEVICE float sign_of(float x)
{
    return x > 0 ? 1 : x < 0 ? -1 : x;
}

/* An angle in units of pi, less its whole turns. CUDA's sin and cos do this in local memory. */
DEVICE float half_turns(float x)
{
    enum { DIGITS = 7 }; /* of 1 / 2 pi in base 2^24: enough for the largest float */
    const float digits[DIGITS] = {0x28be60, 0xdb9391, 0x54a7f, 0x9d5f4,
                                  0x7d4d37, 0x7036d8, 0xa5664f};
    float turns = 0;
    FOR_UNROLLED (i, DIGITS) {
        x *= 1.0F / (1 << 24);
        /* A plain product could be fused into the differences, and `low` would count twice. */
        const float high = fma(x, digits[i], 0.0F), low = fma(x, digits[i], -high);
        turns += (high - rint(high)) + (low - rint(low));
        turns -= rint(turns);
    }
    return 2 * turns;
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
        return sinpi(half_turns(x));
    case ACTIVATION_COS:
        return cospi(half_turns(x));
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
        return cospi(half_turns(x));
    case ACTIVATION_COS:
        return -sinpi(half_turns(x));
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
