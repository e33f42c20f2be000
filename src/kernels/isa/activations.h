/* The INLINE_ACTIVATIONS of kernels/activation.h on one vector, and their derivatives. The
 * functions keep NaN. With a constant `kind`, only that function's code is left. */
#pragma once

#include "kernels/isa/exponential.h"

INLINE vec vec_clamp(vec x, float low, float high)
{
    return vec_min(vec_set(high), vec_max(vec_set(low), x));
}

INLINE vec vec_tanh(vec x)
{
    const vec grown = vec_expm1(vec_clamp(x + x, -20, 20));
    return grown / (grown + 2);
}

/* 1 + e^-x, which the sigmoid is the reciprocal of. */
INLINE vec vec_sigmoid_divisor(vec x)
{
    return 1 + vec_exp2(x * -LOG2_E);
}

INLINE vec vec_sigmoid(vec x)
{
    return 1 / vec_sigmoid_divisor(x);
}

/* GELU is max(x, 0) - t Q(t), where t = |x| and Q is the upper tail of the normal distribution.
 * From t = 6 on, that is under 1e-8. */
INLINE vec vec_gelu_distance(vec x)
{
    return vec_min(vec_set(6), vec_abs(x));
}

INLINE vec vec_normal_tail(vec t)
{
    /* Of log2 Q; minimax for the errors of Q and t Q, which stay under 2e-7. */
    static const float terms[] = {-1,
                                  -1.15112186F,
                                  -0.459041411F,
                                  -0.0530279175F,
                                  0.00782375163F,
                                  -0.000689446134F,
                                  2.38773912e-05F};
    return vec_exp2_in_range(VEC_POLYNOMIAL(t, terms));
}

INLINE vec vec_gelu(vec x)
{
    const vec t = vec_gelu_distance(x);
    return vec_relu(x) - t * vec_normal_tail(t);
}

INLINE vec vec_gelu_slope(vec x)
{
    /* Of the slope at -t, over Q(t); minimax for the slope's error, of 2e-7. */
    static const float terms[] = {1,
                                  -0.797904034F,
                                  -0.636368934F,
                                  -0.110062227F,
                                  0.0211834743F,
                                  -0.00193089546F,
                                  -7.45874189e-05F,
                                  2.3308702e-05F};
    const vec t = vec_gelu_distance(x), left = vec_normal_tail(t) * VEC_POLYNOMIAL(t, terms);
    return vec_select(x > 0, 1 - left, left);
}

/* GELU's approximation by tanh is x sigmoid(x (a + b x^2)). */
#define GELU_LINEAR 1.59576912F
#define GELU_CUBIC 0.0713548163F

INLINE vec vec_gelu_tanh_slope(vec x)
{
    x = vec_clamp(x, -12, 12);
    const vec gate = vec_sigmoid(x * (GELU_LINEAR + GELU_CUBIC * x * x));
    return gate + gate * (1 - gate) * x * (GELU_LINEAR + 3 * GELU_CUBIC * x * x);
}

/* With e = e^x and n = e (e + 2), tanh(softplus(x)) is n / (n + 2). */
INLINE vec vec_mish(vec x)
{
    const vec e = vec_exp(vec_min(vec_set(20), x)), n = e * (e + 2);
    return x * (n / (n + 2));
}

INLINE vec vec_mish_slope(vec x)
{
    x = vec_min(vec_set(20), x);
    const vec e = vec_exp(x), n = e * (e + 2), share = 1 / (n + 2);
    return share * (n + 4 * e * (e + 1) * share * x);
}

INLINE vec vec_activate(activation kind, activation_settings s, vec x)
{
    switch (kind) {
    case ACTIVATION_RELU:
        return vec_relu(x);
    case ACTIVATION_RELU6:
        return vec_clamp(x, 0, 6);
    case ACTIVATION_SILU:
        return x / vec_sigmoid_divisor(x);
    case ACTIVATION_SIGMOID:
        return vec_sigmoid(x);
    case ACTIVATION_TANH:
        return vec_tanh(x);
    case ACTIVATION_LEAKY_RELU:
        return vec_select(x > 0, x, s.alpha * x);
    case ACTIVATION_CLIP:
        return vec_clamp(x, s.alpha, s.beta);
    case ACTIVATION_HARD_SIGMOID:
        return vec_clamp(x * s.alpha + s.beta, 0, 1);
    case ACTIVATION_HARD_SWISH:
        return x * vec_clamp(x * (1.0F / 6) + 0.5F, 0, 1);
    case ACTIVATION_GELU:
        return vec_gelu(x);
    case ACTIVATION_GELU_TANH:
        return x / vec_sigmoid_divisor(x * (GELU_LINEAR + GELU_CUBIC * x * x));
    case ACTIVATION_MISH:
        return vec_mish(x);
    case ACTIVATION_ELU:
        return vec_select(x > 0, x, s.alpha * vec_expm1(vec_clamp(x, -20, 0)));
    case ACTIVATION_SOFTPLUS:
        return vec_relu(x) + vec_log1p(vec_exp(-vec_abs(x)));
    default:
        return x;
    }
}

/* dy times the derivative. For `at`, see derives_from_output. */
INLINE vec vec_derive(activation kind, activation_settings s, vec at, vec dy)
{
    switch (kind) {
    case ACTIVATION_RELU:
        return vec_keep(at > 0, dy);
    case ACTIVATION_RELU6:
        return vec_keep((at > 0) & (at < 6), dy);
    case ACTIVATION_SILU:
        return dy * vec_sigmoid(at) * (1 + at * (1 - vec_sigmoid(at)));
    case ACTIVATION_SIGMOID:
        return dy * at * (1 - at);
    case ACTIVATION_TANH:
        return dy * (1 - at * at);
    case ACTIVATION_LEAKY_RELU:
        return vec_select(at > 0, dy, s.alpha * dy);
    case ACTIVATION_CLIP:
        return vec_keep((at > s.alpha) & (at < s.beta), dy);
    case ACTIVATION_HARD_SIGMOID:
        return vec_keep(vec_abs(at * s.alpha + (s.beta - 0.5F)) < 0.5F, s.alpha * dy);
    case ACTIVATION_HARD_SWISH:
        return vec_keep(at > -3, vec_select(at < 3, dy * (at * (1.0F / 3) + 0.5F), dy));
    case ACTIVATION_GELU:
        return dy * vec_gelu_slope(at);
    case ACTIVATION_GELU_TANH:
        return dy * vec_gelu_tanh_slope(at);
    case ACTIVATION_MISH:
        return dy * vec_mish_slope(at);
    case ACTIVATION_ELU:
        return vec_select(at > 0, dy, dy * s.alpha * vec_exp(vec_min(vec_zero(), at)));
    case ACTIVATION_SOFTPLUS:
        return dy * vec_sigmoid(at);
    default:
        return dy;
    }
}
