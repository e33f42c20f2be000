/* Building an ONNX model in memory. Start from writer_start, check memory.failed once at the end,
 * and free the region. */
#pragma once

#include "formats/onnx/pool.h"
#include "formats/onnx/tensor.h"

typedef struct {
    memory_pool memory;
    Onnx__Model model;
    Onnx__Graph graph;
} writer;

/* The writer must not move afterwards. Texts and values are not copied, and must outlive it. */
void writer_start(writer *w, int64_t ir_version, int64_t opset);

/* Declares the newer opset, for a node that needs it. Nodes are written as opset 17 has them, and
 * writer_finish respells those that differ. */
void writer_need_opset_19(writer *w);
void writer_finish(writer *w);

/* A text that lives as long as the writer. */
PRINTF_LIKE(2) const char *writer_text(writer *w, const char *format, ...);

void write_metadata(writer *w, const char *key, const char *text);

/* Declares the graph's float input or output. A negative size is symbolic. */
void write_graph_input(writer *w, const char *name, onnx_shape shape);
void write_graph_output(writer *w, const char *name, onnx_shape shape);

/* These add an initializer, and return its name. The last two copy their values. */
const char *write_tensor(writer *w, const char *name, int data_type, onnx_shape shape,
                         const void *values);
const char *write_scalar(writer *w, const char *name, float number);
const char *write_integers(writer *w, const char *name, const int64_t *numbers, int count);

/* Adds a Constant node, and returns the name of its output. */
const char *write_constant(writer *w, const char *name, onnx_shape shape, const float *values);

/* Adds a node with one output. */
void write_node(writer *w, const char *op_type, const char *name, const char *output,
                const char *const *inputs, int input_count);

/* These go to the last node. */
void write_doc_string(writer *w, const char *text);
void write_int(writer *w, const char *attribute, int64_t number);
void write_ints(writer *w, const char *attribute, const int64_t *numbers, int count);
void write_string(writer *w, const char *attribute, const char *text);
void write_float(writer *w, const char *attribute, float number);
