/* The INLINE_ACTIVATIONS of kernels/activation.h, and their derivatives. The functions keep NaN. */

#define GELU_LINEAR 1.59576912F
#define GELU_CUBIC 0.0713548163F

DEVICE float sigmoid(float x)
{
    return 1 / (1 + expf(-x));
}

DEVICE float clipped(float x, float low, float high)
{
    x = x < low ? low : x;
    return x > high ? high : x;
}

DEVICE float normal_below(float x)
{
    return 0.5F + 0.5F * erf(x * 0.707106781F);
}

/* tanh(softplus(x)), from e = e^x. */
DEVICE float mish_gate(float e)
{
    return e * (e + 2) / (e * (e + 2) + 2);
}

DEVICE float activated(int kind, float alpha, float beta, float x)
{
    if (kind <= ACTIVATION_RELU)
        return kind == ACTIVATION_RELU ? rectify(x) : x;
    switch (kind) {
    case ACTIVATION_RELU6:
        return clipped(x, 0, 6);
    case ACTIVATION_SILU:
        return x * sigmoid(x);
    case ACTIVATION_SIGMOID:
        return sigmoid(x);
    case ACTIVATION_TANH:
        return tanhf(x);
    case ACTIVATION_LEAKY_RELU:
        return x > 0 ? x : alpha * x;
    case ACTIVATION_CLIP:
        return clipped(x, alpha, beta);
    case ACTIVATION_HARD_SIGMOID:
        return clipped(alpha * x + beta, 0, 1);
    case ACTIVATION_HARD_SWISH:
        return x * clipped(x * (1.0F / 6) + 0.5F, 0, 1);
    case ACTIVATION_GELU:
        return x * normal_below(x);
    case ACTIVATION_GELU_TANH:
        return x * sigmoid(x * (GELU_LINEAR + GELU_CUBIC * x * x));
    case ACTIVATION_MISH:
        return x * mish_gate(expf(fmin(x, 20.0F)));
    case ACTIVATION_ELU:
        return x > 0 ? x : alpha * expm1(x);
    default:
        return rectify(x) + log1p(expf(-fabs(x)));
    }
}

/* Of x sigmoid(u), where `growth` is x times the derivative of u. */
DEVICE float gated_slope(float u, float growth)
{
    const float gate = sigmoid(u);
    return gate * (1 + growth * (1 - gate));
}

DEVICE float gelu_tanh_slope(float x)
{
    const float cubic = GELU_CUBIC * x * x;
    return gated_slope(x * (GELU_LINEAR + cubic), x * (GELU_LINEAR + 3 * cubic));
}

DEVICE float mish_slope(float x)
{
    const float e = expf(x), share = 1 / (e * (e + 2) + 2);
    return mish_gate(e) + 4 * e * (e + 1) * share * share * x;
}

/* dy times the derivative. For `at`, see derives_from_output. */
DEVICE float derived(int kind, float alpha, float beta, float at, float dy)
{
    if (kind <= ACTIVATION_RELU)
        return kind != ACTIVATION_RELU || at > 0 ? dy : 0;
    switch (kind) {
    case ACTIVATION_RELU6:
        return at > 0 && at < 6 ? dy : 0;
    case ACTIVATION_SILU:
        return dy * gated_slope(at, at);
    case ACTIVATION_SIGMOID:
        return dy * at * (1 - at);
    case ACTIVATION_TANH:
        return dy * (1 - at * at);
    case ACTIVATION_LEAKY_RELU:
        return at > 0 ? dy : alpha * dy;
    case ACTIVATION_CLIP:
        return at > alpha && at < beta ? dy : 0;
    case ACTIVATION_HARD_SIGMOID:
        return fabs(alpha * at + (beta - 0.5F)) < 0.5F ? alpha * dy : 0;
    case ACTIVATION_HARD_SWISH:
        return at >= 3 ? dy : at > -3 ? dy * (at * (1.0F / 3) + 0.5F) : 0;
    case ACTIVATION_GELU:
        return dy * (normal_below(at) + 0.39894228F * at * expf(-0.5F * at * at));
    case ACTIVATION_GELU_TANH:
        return dy * gelu_tanh_slope(clipped(at, -12, 12));
    case ACTIVATION_MISH:
        return dy * mish_slope(at > 20 ? 20 : at);
    case ACTIVATION_ELU:
        return at > 0 ? dy : dy * alpha * expf(at);
    default:
        return dy * sigmoid(at);
    }
}
