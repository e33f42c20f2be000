/* The functions of one value. docs/formats.md defines them, and ops/unary.c has their rows. */
#pragma once

#include <stdbool.h>

/* Those that networks apply to whole feature maps. Any kernel can inline them, from
 * isa/activations.h. */
#define INLINE_ACTIVATIONS(X)  \
    X(ACTIVATION_RELU)         \
    X(ACTIVATION_RELU6)        \
    X(ACTIVATION_SILU)         \
    X(ACTIVATION_SIGMOID)      \
    X(ACTIVATION_TANH)         \
    X(ACTIVATION_LEAKY_RELU)   \
    X(ACTIVATION_CLIP)         \
    X(ACTIVATION_HARD_SIGMOID) \
    X(ACTIVATION_HARD_SWISH)   \
    X(ACTIVATION_GELU)         \
    X(ACTIVATION_GELU_TANH)    \
    X(ACTIVATION_MISH)         \
    X(ACTIVATION_ELU)          \
    X(ACTIVATION_SOFTPLUS)

/* These are only in the kernel table's `activate` and `activate_backward`. */
#define OTHER_ACTIVATIONS(X) \
    X(ACTIVATION_SELU)       \
    X(ACTIVATION_CELU)       \
    X(ACTIVATION_SOFTSIGN)   \
    X(ACTIVATION_ABS)        \
    X(ACTIVATION_NEG)        \
    X(ACTIVATION_SQRT)       \
    X(ACTIVATION_RECIPROCAL) \
    X(ACTIVATION_POWER)      \
    X(ACTIVATION_EXP)        \
    X(ACTIVATION_LOG)        \
    X(ACTIVATION_ERF)        \
    X(ACTIVATION_SIN)        \
    X(ACTIVATION_COS)        \
    X(ACTIVATION_FLOOR)      \
    X(ACTIVATION_CEIL)       \
    X(ACTIVATION_ROUND)      \
    X(ACTIVATION_SIGN)

#define AS_ENUMERATOR(kind) kind,

typedef enum {
    ACTIVATION_NONE,
    INLINE_ACTIVATIONS(AS_ENUMERATOR) OTHER_ACTIVATIONS(AS_ENUMERATOR) ACTIVATION_COUNT,
    ACTIVATION_LAST_INLINE = ACTIVATION_SOFTPLUS
} activation;

/* A function's settings, in the order of a description: a slope, the ends of a clip, an exponent.
 */
typedef struct {
    float alpha, beta;
} activation_settings;

#define NO_SETTINGS ((activation_settings){0, 0})

/* A derivative is taken `at` the function's input, except that those of the sigmoid and of tanh are
 * taken at its output. These may be given the output, whatever their settings. */
#define ALWAYS_DERIVES_FROM_OUTPUT(kind)                                                        \
    ((kind) == ACTIVATION_RELU || (kind) == ACTIVATION_RELU6 || (kind) == ACTIVATION_SIGMOID || \
     (kind) == ACTIVATION_TANH)

static inline bool derives_from_output(activation kind, activation_settings s)
{
    return ALWAYS_DERIVES_FROM_OUTPUT(kind) || (kind == ACTIVATION_LEAKY_RELU && s.alpha >= 0);
}
