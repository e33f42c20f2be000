/* Kernels that an op brings with it. A *family* is two files, and the build finds it by them:
 *
 *   kernels/NAME.h               defines `struct NAME_kernels`, of pointers to functions
 *   kernels/isa/tensors/NAME.c   defines `const struct NAME_kernels TYPED(NAME)`
 *
 * The second is compiled for each instruction set and type of value. slopes.h is an example. */
#pragma once

#include "kernels/kernels.h"

typedef struct {
    const char *name;
    const void *kernels;
} kernel_family;

/* What each of a table's `tensors` is the first member of. */
typedef struct {
    tensor_kernels common;
    const kernel_family *families; /* ends with a row of NULLs */
} tensor_build;

/* The family's struct for this instruction set and type, or NULL if there is no such family. */
const void *kernels_of_family(const kernel_table *table, value_type type, const char *name);
