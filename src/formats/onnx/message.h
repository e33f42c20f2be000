/* ONNX's protobuf messages, and moving them from and to files. */
#pragma once

#include "formats/onnx/onnx.pb-c.h"
#include "formats/reader.h"

bool is_onnx(const reader *in);

/* Values of Tensor.data_type. */
enum {
    ONNX_FLOAT = 1,
    ONNX_UINT8 = 2,
    ONNX_INT8 = 3,
    ONNX_UINT16 = 4,
    ONNX_INT16 = 5,
    ONNX_INT32 = 6,
    ONNX_INT64 = 7,
    ONNX_BOOL = 9,
    ONNX_FLOAT16 = 10,
    ONNX_DOUBLE = 11,
    ONNX_UINT32 = 12,
    ONNX_UINT64 = 13,
    ONNX_BFLOAT16 = 16
};

/* Values of Attribute.type. */
enum {
    ATTRIBUTE_FLOAT = 1,
    ATTRIBUTE_INT = 2,
    ATTRIBUTE_STRING = 3,
    ATTRIBUTE_TENSOR = 4,
    ATTRIBUTE_FLOATS = 6,
    ATTRIBUTE_INTS = 7
};

/* Starts the doc_string of the nodes that pleat writes. The layer's kind follows in the node that
 * has the layer's name, and "part" in any others. Import takes from this only names, and choices
 * among layers that compute the same. */
#define LAYER_MARK "pleat layer: "

/* The value that a graph's own scaling of pixels ends in. */
#define SCALED_INPUT "input#scaled"

/* The value that a regression's network ends in, before its numbers get their units. */
#define STANDARD_OUTPUT "output#standardized"

typedef struct {
    Onnx__Model *model;
    text_buffer bytes; /* where its tensors' raw data lie, at any alignment */
    bool is_mapped;
} onnx_file;

pleat_status message_read(reader *in, onnx_file *file, pleat_error *error);
void message_free(onnx_file *file);

/* Tensors that lie within the `size` bytes at `weights` are written from there, without a copy. */
pleat_status message_save(const Onnx__Model *message, const void *weights, size_t size,
                          const char *path, pleat_error *error);

/* NULL if there is no such key. */
const char *entry_value(Onnx__Entry *const *entries, size_t count, const char *key);

static inline bool is_standard_domain(const char *domain)
{
    return !domain[0] || slice_equals(slice_of(domain), "ai.onnx");
}
