#include "kernels/family.h"

const void *kernels_of_family(const kernel_table *table, value_type type, const char *name)
{
    const kernel_family *family = ((const tensor_build *)table->tensors[type])->families;
    while (family->name && strcmp(family->name, name) != 0)
        family++;
    return family->kernels;
}
