/* The tensors of an ONNX file, however their elements are typed and stored. */
#pragma once

#include "formats/onnx/message.h"

#define MAX_AXES 8

typedef struct {
    int rank;
    int64_t dims[MAX_AXES];
} onnx_shape;

/* Whether no size is negative, and no product of sizes passes MAX_ELEMENTS. */
bool shape_is_valid(const onnx_shape *shape);

/* The product of the sizes along axes [first, end) of a valid shape. */
int64_t shape_span(const onnx_shape *shape, int first, int end);

static inline int64_t shape_count(const onnx_shape *shape)
{
    return shape_span(shape, 0, shape->rank);
}

/* For a Tensor.data_type. The size is 0 for types that pleat does not read. */
element_type element_of(int64_t data_type);

static inline bool is_real(element_type type)
{
    return type.kind == ELEMENT_FLOAT || type.kind == ELEMENT_BFLOAT;
}

/* Checks that every element is there, so that a damaged shape never leads to an allocation. */
pleat_status tensor_check(const Onnx__Tensor *tensor, const char *model_path, onnx_shape *shape,
                          pleat_error *error);

/* These read a checked tensor. Only a matrix may be `transposed`. */
pleat_status tensor_floats(const Onnx__Tensor *tensor, const char *model_path, bool transposed,
                           float *values, pleat_error *error);
pleat_status tensor_doubles(const Onnx__Tensor *tensor, const char *model_path, bool transposed,
                            double *values, pleat_error *error);
