#include "formats/onnx/tensor.h"

#include <inttypes.h>

#include "base/arith.h"
#include "base/memory.h"
#include "formats/onnx/side_file.h"

bool shape_is_valid(const onnx_shape *shape)
{
    int64_t sizes[MAX_AXES], product;
    for (int i = 0; i < shape->rank; i++)
        sizes[i] = shape->dims[i] == 0 ? 1 : shape->dims[i];
    return checked_product(sizes, shape->rank, &product);
}

int64_t shape_span(const onnx_shape *shape, int first, int end)
{
    int64_t product = 1;
    for (int i = first; i < end; i++)
        product *= shape->dims[i];
    return product;
}

element_type element_of(int64_t data_type)
{
    static const element_type types[] = {
        [ONNX_FLOAT] = {ELEMENT_FLOAT, 4, false},   [ONNX_DOUBLE] = {ELEMENT_FLOAT, 8, false},
        [ONNX_FLOAT16] = {ELEMENT_FLOAT, 2, false}, [ONNX_BFLOAT16] = {ELEMENT_BFLOAT, 2, false},
        [ONNX_INT8] = {ELEMENT_SIGNED, 1, false},   [ONNX_UINT8] = {ELEMENT_UNSIGNED, 1, false},
        [ONNX_INT16] = {ELEMENT_SIGNED, 2, false},  [ONNX_UINT16] = {ELEMENT_UNSIGNED, 2, false},
        [ONNX_INT32] = {ELEMENT_SIGNED, 4, false},  [ONNX_UINT32] = {ELEMENT_UNSIGNED, 4, false},
        [ONNX_INT64] = {ELEMENT_SIGNED, 8, false},  [ONNX_UINT64] = {ELEMENT_UNSIGNED, 8, false},
        [ONNX_BOOL] = {ELEMENT_BOOL, 1, false},
    };
    return types[data_type > 0 && data_type < COUNT_OF(types) ? data_type : 0];
}

/* Where a tensor's elements lie. A typed field may be wider than its elements, which then take the
 * low bytes of each entry. */
typedef struct {
    const void *bytes;
    size_t size;
    int stride;
} storage;

#define FIELD(tensor, name) \
    ((storage){(tensor)->name, (tensor)->n_##name * sizeof *(tensor)->name, sizeof *(tensor)->name})

static storage inline_storage(const Onnx__Tensor *tensor)
{
    if (tensor->raw_data.len > 0)
        return (storage){tensor->raw_data.data, tensor->raw_data.len,
                         element_of(tensor->data_type).size};
    switch (tensor->data_type) {
    case ONNX_FLOAT:
        return FIELD(tensor, float_data);
    case ONNX_DOUBLE:
        return FIELD(tensor, double_data);
    case ONNX_INT64:
        return FIELD(tensor, int64_data);
    case ONNX_UINT32:
    case ONNX_UINT64:
        return FIELD(tensor, uint64_data);
    default:
        return FIELD(tensor, int32_data);
    }
}

static pleat_status check_content(const Onnx__Tensor *tensor, const char *model_path,
                                  onnx_shape *shape, pleat_error *error)
{
    const element_type type = element_of(tensor->data_type);
    if (type.size == 0)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED, "its data type, number %d, is not supported",
                    tensor->data_type);
    if (tensor->n_dims > MAX_AXES)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED, "it has more than %d axes", MAX_AXES);
    *shape = (onnx_shape){.rank = (int)tensor->n_dims};
    for (int i = 0; i < shape->rank; i++)
        shape->dims[i] = tensor->dims[i];
    if (!shape_is_valid(shape))
        return FAIL(error, PLEAT_ERROR_DATA, "its shape, %s, is impossible",
                    format_sizes(shape->dims, shape->rank).chars);
    const int64_t count = shape_count(shape);
    if (in_side_file(tensor))
        return side_file_read(tensor, model_path, NULL, count * type.size, error);
    const storage held = inline_storage(tensor);
    if ((int64_t)held.size != count * held.stride)
        return FAIL(error, PLEAT_ERROR_DATA, "it has %zu bytes, but its shape needs %" PRId64,
                    held.size, count * held.stride);
    return PLEAT_OK;
}

pleat_status tensor_check(const Onnx__Tensor *tensor, const char *model_path, onnx_shape *shape,
                          pleat_error *error)
{
    const pleat_status status = check_content(tensor, model_path, shape, error);
    if (status != PLEAT_OK)
        error_prefix(error, "tensor '%.200s'", tensor->name);
    return status;
}

/* Unlike a float, a double holds any size or index exactly. */
static double double_of_element(element_type type, const uint8_t *bytes)
{
    if (is_real(type) && type.size < 8) {
        float narrow;
        elements_to_floats(type, bytes, &narrow, 1);
        return narrow;
    }
    union {
        uint64_t bits;
        double real;
    } wide = {0};
    memcpy(&wide, bytes, (size_t)type.size);
    const int spare = 64 - 8 * type.size;
    return is_real(type)                 ? wide.real
           : type.kind == ELEMENT_SIGNED ? (double)((int64_t)(wide.bits << spare) >> spare)
                                         : (double)wide.bits;
}

/* Transposes a matrix into whichever of `floats` and `doubles` is not NULL. Any tensor that keeps
 * its order is a matrix of one row. */
static void convert(element_type type, storage from, int64_t rows, int64_t cols, float *floats,
                    double *doubles)
{
    if (floats && rows == 1 && from.stride == type.size) {
        elements_to_floats(type, from.bytes, floats, cols);
        return;
    }
    /* A band of rows at a time, so that the transposed matrix is written in whole cache lines. */
    for (int64_t band = 0; band < rows; band += LINE) {
        for (int64_t col = 0; col < cols; col++) {
            for (int64_t row = band; row < min64(band + LINE, rows); row++) {
                const double element = double_of_element(
                    type, (const uint8_t *)from.bytes + (row * cols + col) * from.stride);
                if (floats)
                    floats[col * rows + row] = (float)element;
                else if (doubles)
                    doubles[col * rows + row] = element;
            }
        }
    }
}

static pleat_status read_elements(const Onnx__Tensor *tensor, const char *model_path,
                                  bool transposed, float *floats, double *doubles,
                                  pleat_error *error)
{
    const element_type type = element_of(tensor->data_type);
    int64_t count;
    if (!checked_product(tensor->dims, (int64_t)tensor->n_dims, &count) || count == 0)
        return PLEAT_OK;
    const int64_t rows = transposed ? tensor->dims[0] : 1, cols = count / rows;
    const int64_t size = count * type.size;
    if (!in_side_file(tensor)) {
        convert(type, inline_storage(tensor), rows, cols, floats, doubles);
        return PLEAT_OK;
    }
    if (floats && rows == 1 && tensor->data_type == ONNX_FLOAT)
        return side_file_read(tensor, model_path, floats, size, error);
    void *bytes = memory_alloc(size);
    const pleat_status status = bytes ? side_file_read(tensor, model_path, bytes, size, error)
                                      : FAIL_MEMORY(error, size, "a tensor");
    if (status == PLEAT_OK)
        convert(type, (storage){bytes, (size_t)size, type.size}, rows, cols, floats, doubles);
    free(bytes);
    return status;
}

pleat_status tensor_floats(const Onnx__Tensor *tensor, const char *model_path, bool transposed,
                           float *values, pleat_error *error)
{
    return read_elements(tensor, model_path, transposed, values, NULL, error);
}

pleat_status tensor_doubles(const Onnx__Tensor *tensor, const char *model_path, bool transposed,
                            double *values, pleat_error *error)
{
    return read_elements(tensor, model_path, transposed, NULL, values, error);
}
