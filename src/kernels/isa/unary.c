/* Functions of one value, and their derivatives, over plain arrays. */
#include "kernels/isa/activations.h"
#include "kernels/isa/each_vector.h"
#include "kernels/plain_functions.h"

#define MAP(expression)                                     \
    EACH_VECTOR(count, __extension__({                      \
                    const vec v = vec_load_n(x + i, width); \
                    vec_store_n(y + i, expression, width);  \
                }))

/* The cheap ones have vectors too, since unrecognised norms are made of them. */
static void activate_other(activation kind, activation_settings s, const float *x, float *y,
                           int64_t count)
{
    if (kind == ACTIVATION_ABS)
        MAP(vec_abs(v));
    else if (kind == ACTIVATION_NEG)
        MAP(-v);
    else if (kind == ACTIVATION_SQRT)
        MAP(vec_sqrt(v));
    else if (kind == ACTIVATION_RECIPROCAL)
        MAP(1 / v);
    else if (kind == ACTIVATION_POWER && s.alpha == 2)
        MAP(v * v);
    else if (kind == ACTIVATION_POWER && s.alpha == 3)
        MAP(v * v * v);
    else if (kind == ACTIVATION_SELU)
        MAP(s.beta * vec_activate(ACTIVATION_ELU, s, v));
    else
        for (int64_t i = 0; i < count; i++)
            y[i] = (float)plain_function(kind, s, x[i]);
}

void KERNEL(activate)(activation kind, activation_settings s, const float *x, float *y,
                      int64_t count)
{
#define APPLY(KIND)                    \
    case KIND:                         \
        MAP(vec_activate(KIND, s, v)); \
        break;
    switch (kind) {
        APPLY(ACTIVATION_NONE)
        INLINE_ACTIVATIONS(APPLY)
    default:
        activate_other(kind, s, x, y, count);
    }
}

INLINE void derive_vector(activation kind, activation_settings s, const float *at, const float *dy,
                          float *dx, int64_t width)
{
    vec_store_n(dx, vec_derive(kind, s, vec_load_n(at, width), vec_load_n(dy, width)), width);
}

void KERNEL(activate_backward)(activation kind, activation_settings s, const float *at,
                               const float *dy, float *dx, int64_t count)
{
#define DERIVE(KIND)                                                               \
    case KIND:                                                                     \
        EACH_VECTOR(count, derive_vector(KIND, s, at + i, dy + i, dx + i, width)); \
        break;
    switch (kind) {
        DERIVE(ACTIVATION_NONE)
        INLINE_ACTIVATIONS(DERIVE)
    default:
        for (int64_t i = 0; i < count; i++)
            dx[i] = (float)(dy[i] * plain_derivative(kind, s, at[i]));
    }
}
