/* Activation functions of one vector, and their derivatives. All of them keep NaN. */
#pragma once

#include "kernels/isa/isa.h"

/* For |x| < 87, e^x = *power * (1 + result), where *power is a power of two. */
INLINE vec vec_exp_parts(vec x, vec *power)
{
    const float rounder = 0x1.8p23F; /* adding this leaves a whole number in the low bits */
    const vec shifted = vec_fma(x, vec_set(1.44269504F), vec_set(rounder));
    const vec n = shifted - rounder;
    const vec r = vec_fma(n, vec_set(-0x1.7f7d1cp-20F), vec_fma(n, vec_set(-0x1.62e4p-1F), x));
    vec series = vec_set(1.0F / 5040);
    series = vec_fma(series, r, vec_set(1.0F / 720));
    series = vec_fma(series, r, vec_set(1.0F / 120));
    series = vec_fma(series, r, vec_set(1.0F / 24));
    series = vec_fma(series, r, vec_set(1.0F / 6));
    series = vec_fma(series, r, vec_set(0.5F));
    *power = (vec)((((ivec)shifted + 127) & 0xff) << 23);
    return vec_fma(series * r, r, r);
}

INLINE vec vec_clamp(vec x, float low, float high)
{
    return -vec_max(vec_set(-high), -vec_max(vec_set(low), x));
}

INLINE vec vec_tanh(vec x)
{
    vec power;
    const vec fraction = vec_exp_parts(vec_clamp(x + x, -20, 20), &power);
    const vec grown = vec_fma(power, fraction, power - 1);
    return grown / (grown + 2);
}

INLINE vec vec_sigmoid(vec x)
{
    vec power;
    const vec fraction = vec_exp_parts(vec_clamp(-x, -86, 86), &power);
    return 1 / vec_fma(power, fraction, power + 1);
}

INLINE vec vec_activate(activation kind, vec x)
{
    switch (kind) {
    case ACTIVATION_RELU:
        return vec_relu(x);
    case ACTIVATION_RELU6:
        return vec_clamp(x, 0, 6);
    case ACTIVATION_SILU:
        return x * vec_sigmoid(x);
    case ACTIVATION_TANH:
        return vec_tanh(x);
    case ACTIVATION_SIGMOID:
        return vec_sigmoid(x);
    default:
        return x;
    }
}

/* `at` is the input of SiLU, the output of tanh and sigmoid, and either for the rectifiers. */
INLINE vec vec_derive(activation kind, vec at, vec dy)
{
    switch (kind) {
    case ACTIVATION_RELU:
        return vec_keep(at > 0, dy);
    case ACTIVATION_RELU6:
        return vec_keep((at > 0) & (at < 6), dy);
    case ACTIVATION_SILU:
        return dy * vec_sigmoid(at) * (1 + at * (1 - vec_sigmoid(at)));
    case ACTIVATION_TANH:
        return dy * (1 - at * at);
    case ACTIVATION_SIGMOID:
        return dy * at * (1 - at);
    default:
        return dy;
    }
}
