#include "graph/op.h"

const op *op_at(int index)
{
    static const op *const table[] = {&op_conv,
                                      &op_dense,
                                      &op_batchnorm,
                                      &op_maxpool,
                                      &op_avgpool,
                                      &op_global_avgpool,
                                      &op_adaptive_avgpool,
                                      &op_relu,
                                      &op_relu6,
                                      &op_silu,
                                      &op_sigmoid,
                                      &op_tanh,
                                      &op_dropout,
                                      &op_add,
                                      &op_concat,
                                      &op_flatten,
                                      &op_softmax};
    return index < COUNT_OF(table) ? table[index] : NULL;
}

const op *op_named(slice name)
{
    for (int i = 0; op_at(i); i++)
        if (slice_equals(name, op_at(i)->name))
            return op_at(i);
    return NULL;
}

value_type layer_type_after(const layer *l, value_type source)
{
    if (l->arithmetic == VALUES_FP32 || !l->op || !l->op->takes_bf16 || !l->op->takes_bf16(l))
        return VALUES_FP32;
    return l->op == &op_conv ? VALUES_BF16 : source;
}
