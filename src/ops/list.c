#include "ops/list.h"

/* X(name) stands for the row op_name, which a file of this folder defines. */
#define OPS(X)          \
    X(conv)             \
    X(conv_transpose)   \
    X(dense)            \
    X(batchnorm)        \
    X(instancenorm)     \
    X(groupnorm)        \
    X(layernorm)        \
    X(lrn)              \
    X(maxpool)          \
    X(avgpool)          \
    X(global_avgpool)   \
    X(adaptive_avgpool) \
    X(resize)           \
    X(pad)              \
    X(pad_channels)     \
    X(relu)             \
    X(relu6)            \
    X(leaky_relu)       \
    X(prelu)            \
    X(silu)             \
    X(sigmoid)          \
    X(tanh)             \
    X(clip)             \
    X(hard_sigmoid)     \
    X(hard_swish)       \
    X(gelu)             \
    X(gelu_tanh)        \
    X(mish)             \
    X(elu)              \
    X(softplus)         \
    X(selu)             \
    X(celu)             \
    X(softsign)         \
    X(abs)              \
    X(neg)              \
    X(sqrt)             \
    X(reciprocal)       \
    X(power)            \
    X(exp)              \
    X(log)              \
    X(erf)              \
    X(sin)              \
    X(cos)              \
    X(floor)            \
    X(ceil)             \
    X(round)            \
    X(sign)             \
    X(dropout)          \
    X(add)              \
    X(broadcast_add)    \
    X(sub)              \
    X(mul)              \
    X(div)              \
    X(pow)              \
    X(min)              \
    X(max)              \
    X(scale)            \
    X(reduce_sum)       \
    X(reduce_mean)      \
    X(reduce_max)       \
    X(reduce_min)       \
    X(reduce_prod)      \
    X(reduce_l2)        \
    X(argmax)           \
    X(argmin)           \
    X(log_softmax)      \
    X(concat)           \
    X(flatten)          \
    X(rearrange)        \
    X(slice)            \
    X(tile)             \
    X(constant)         \
    X(shuffle)          \
    X(depth_to_space)   \
    X(space_to_depth)   \
    X(softmax)

#define DECLARE(name) extern const op op_##name;
#define ADDRESS(name) &op_##name,

OPS(DECLARE)

const op *op_at(int index)
{
    static const op *const list[] = {OPS(ADDRESS)};
    return index < COUNT_OF(list) ? list[index] : NULL;
}

const op *op_named(slice name)
{
    for (int i = 0; op_at(i); i++)
        if (slice_equals(name, op_at(i)->name))
            return op_at(i);
    return NULL;
}
