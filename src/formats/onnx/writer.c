#include "formats/onnx/writer.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* protobuf-c's messages hold `char *`, but packing only reads them. */
#define TEXT(text) ((char *)(text))

/* A list has room for the next power of two, so it is full when its count is one. */
static void *with_room(writer *w, void *list, size_t count)
{
    if (count & (count - 1))
        return list;
    void *grown = pool_alloc(&w->memory, count ? 2 * (int64_t)count : 1, sizeof(void *));
    return grown && count ? memcpy(grown, list, count * sizeof(void *)) : grown;
}

#define KEEP(w, message) pool_copy(&(w)->memory, &(message), 1, sizeof(message))

/* Appends a copy of `message` to a repeated field of `owner`. */
#define APPEND(w, owner, field, message)                               \
    do {                                                               \
        void *kept = KEEP(w, message);                                 \
        void *list = with_room(w, (owner)->field, (owner)->n_##field); \
        if (kept && list) {                                            \
            (owner)->field = list;                                     \
            (owner)->field[(owner)->n_##field++] = kept;               \
        }                                                              \
    } while (0)

void writer_start(writer *w, int64_t ir_version, int64_t opset)
{
    *w = (writer){.model = ONNX__MODEL__INIT, .graph = ONNX__GRAPH__INIT};
    w->model.has_ir_version = true;
    w->model.ir_version = ir_version;
    w->model.producer_name = w->graph.name = "pleat";
    w->model.producer_version = PLEAT_VERSION;
    w->model.graph = &w->graph;
    Onnx__Opset standard = ONNX__OPSET__INIT;
    standard.has_version = true;
    standard.version = opset;
    APPEND(w, &w->model, opset_import, standard);
}

const char *writer_text(writer *w, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    const int size = vsnprintf(NULL, 0, format, args) + 1;
    va_end(args);
    char *text = pool_alloc(&w->memory, size, 1);
    if (!text)
        return "";
    va_start(args, format);
    vsnprintf(text, (size_t)size, format, args);
    va_end(args);
    return text;
}

void write_metadata(writer *w, const char *key, const char *text)
{
    Onnx__Entry entry = ONNX__ENTRY__INIT;
    entry.key = TEXT(key);
    entry.value = TEXT(text);
    APPEND(w, &w->model, metadata_props, entry);
}

static Onnx__ValueInfo describe(writer *w, const char *name, onnx_shape shape)
{
    Onnx__Shape sizes = ONNX__SHAPE__INIT;
    for (int i = 0; i < shape.rank; i++) {
        Onnx__Dimension size = ONNX__DIMENSION__INIT;
        size.has_dim_value = shape.dims[i] >= 0;
        size.dim_value = shape.dims[i];
        if (!size.has_dim_value)
            size.dim_param = TEXT(i == 0 ? "batch" : writer_text(w, "size%d", i));
        APPEND(w, &sizes, dim, size);
    }
    Onnx__TensorType tensor = ONNX__TENSOR_TYPE__INIT;
    tensor.has_elem_type = true;
    tensor.elem_type = ONNX_FLOAT;
    tensor.shape = KEEP(w, sizes);
    Onnx__Type type = ONNX__TYPE__INIT;
    type.tensor_type = KEEP(w, tensor);
    Onnx__ValueInfo info = ONNX__VALUE_INFO__INIT;
    info.name = TEXT(name);
    info.type = KEEP(w, type);
    return info;
}

void write_graph_input(writer *w, const char *name, onnx_shape shape)
{
    const Onnx__ValueInfo info = describe(w, name, shape);
    APPEND(w, &w->graph, input, info);
}

void write_graph_output(writer *w, const char *name, onnx_shape shape)
{
    const Onnx__ValueInfo info = describe(w, name, shape);
    APPEND(w, &w->graph, output, info);
}

static Onnx__Tensor tensor_of(writer *w, const char *name, int data_type, onnx_shape shape,
                              const void *values)
{
    Onnx__Tensor tensor = ONNX__TENSOR__INIT;
    tensor.name = TEXT(name);
    tensor.n_dims = (size_t)shape.rank;
    tensor.dims = pool_copy(&w->memory, shape.dims, shape.rank, sizeof *shape.dims);
    tensor.has_data_type = tensor.has_raw_data = true;
    tensor.data_type = data_type;
    tensor.raw_data.len = (size_t)(shape_count(&shape) * element_of(data_type).size);
    tensor.raw_data.data = (uint8_t *)values;
    return tensor;
}

const char *write_tensor(writer *w, const char *name, int data_type, onnx_shape shape,
                         const void *values)
{
    const Onnx__Tensor tensor = tensor_of(w, name, data_type, shape, values);
    APPEND(w, &w->graph, initializer, tensor);
    return name;
}

const char *write_scalar(writer *w, const char *name, float number)
{
    return write_tensor(w, name, ONNX_FLOAT, (onnx_shape){0}, KEEP(w, number));
}

const char *write_integers(writer *w, const char *name, const int64_t *numbers, int count)
{
    return write_tensor(w, name, ONNX_INT64, (onnx_shape){1, {count}},
                        pool_copy(&w->memory, numbers, count, sizeof *numbers));
}

void write_node(writer *w, const char *op_type, const char *name, const char *output,
                const char *const *inputs, int input_count)
{
    Onnx__Node added = ONNX__NODE__INIT;
    added.op_type = TEXT(op_type);
    added.name = TEXT(name);
    added.n_input = (size_t)input_count;
    if (input_count > 0)
        added.input = pool_copy(&w->memory, inputs, input_count, sizeof *inputs);
    added.n_output = 1;
    added.output = KEEP(w, output);
    APPEND(w, &w->graph, node, added);
}

void write_doc_string(writer *w, const char *text)
{
    if (!w->memory.failed)
        w->graph.node[w->graph.n_node - 1]->doc_string = TEXT(text);
}

static void write_attribute(writer *w, const char *name, int type, Onnx__Attribute attribute)
{
    attribute.name = TEXT(name);
    attribute.has_type = true;
    attribute.type = type;
    if (!w->memory.failed)
        APPEND(w, w->graph.node[w->graph.n_node - 1], attribute, attribute);
}

void write_int(writer *w, const char *attribute, int64_t number)
{
    Onnx__Attribute content = ONNX__ATTRIBUTE__INIT;
    content.has_i = true;
    content.i = number;
    write_attribute(w, attribute, ATTRIBUTE_INT, content);
}

void write_ints(writer *w, const char *attribute, const int64_t *numbers, int count)
{
    Onnx__Attribute content = ONNX__ATTRIBUTE__INIT;
    content.n_ints = (size_t)count;
    content.ints = pool_copy(&w->memory, numbers, count, sizeof *numbers);
    write_attribute(w, attribute, ATTRIBUTE_INTS, content);
}

void write_string(writer *w, const char *attribute, const char *text)
{
    Onnx__Attribute content = ONNX__ATTRIBUTE__INIT;
    content.s = TEXT(text);
    write_attribute(w, attribute, ATTRIBUTE_STRING, content);
}

void write_float(writer *w, const char *attribute, float number)
{
    Onnx__Attribute content = ONNX__ATTRIBUTE__INIT;
    content.has_f = true;
    content.f = number;
    write_attribute(w, attribute, ATTRIBUTE_FLOAT, content);
}

const char *write_constant(writer *w, const char *name, onnx_shape shape, const float *values)
{
    const Onnx__Tensor tensor = tensor_of(w, name, ONNX_FLOAT, shape, values);
    Onnx__Attribute content = ONNX__ATTRIBUTE__INIT;
    content.t = KEEP(w, tensor);
    write_node(w, "Constant", writer_text(w, "%s#constant", name), name, NULL, 0);
    write_attribute(w, "value", ATTRIBUTE_TENSOR, content);
    return name;
}

void writer_need_opset_19(writer *w)
{
    if (w->memory.failed)
        return;
    w->model.opset_import[0]->version = 19;
    w->model.ir_version = 9;
}

/* From opset 18, reductions take their axes as an input. */
static void move_axes_to_input(writer *w, Onnx__Node *reduction)
{
    for (size_t i = 0; i < reduction->n_attribute; i++) {
        const Onnx__Attribute *axes = reduction->attribute[i];
        if (strcmp(axes->name, "axes") != 0)
            continue;
        const char *inputs[] = {reduction->input[0],
                                write_integers(w, writer_text(w, "%s#axes", reduction->output[0]),
                                               axes->ints, (int)axes->n_ints)};
        reduction->input = pool_copy(&w->memory, inputs, 2, sizeof *inputs);
        reduction->n_input = 2;
        reduction->attribute[i] = reduction->attribute[--reduction->n_attribute];
        return;
    }
}

void writer_finish(writer *w)
{
    for (size_t i = 0; i < w->graph.n_node && !w->memory.failed; i++)
        if (w->model.opset_import[0]->version >= 18 &&
            strncmp(w->graph.node[i]->op_type, "Reduce", strlen("Reduce")) == 0)
            move_axes_to_input(w, w->graph.node[i]);
}
