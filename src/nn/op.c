#include "nn/op.h"

const op *op_at(int index)
{
    static const op *const table[] = {&op_conv, &op_dense, &op_maxpool, &op_avgpool,
                                      &op_relu, &op_tanh,  &op_add};
    return index < COUNT_OF(table) ? table[index] : NULL;
}

const op *op_named(slice name)
{
    for (int i = 0; op_at(i); i++)
        if (slice_equals(name, op_at(i)->name))
            return op_at(i);
    return NULL;
}
