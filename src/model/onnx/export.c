/* From a model to ONNX. A layer's result is the value "LAYER#out", and whatever else it needs is
 * "LAYER#ROLE": no layer's name has a '#', so these never clash. */
#include <math.h>

#include "base/memory.h"
#include "formats/onnx/writer.h"
#include "graph/op.h"
#include "model/input_steps.h"
#include "model/model_metadata.h"
#include "model/onnx/averaging.h"
#include "model/onnx/export_scaling.h"
#include "model/onnx/onnx.h"
#include "model/outputs.h"

/* Those of ONNX 1.12, from 2022. */
enum { IR_VERSION = 8, OPSET = 17 };

typedef struct {
    const char *name;
    bool flat; /* NxF, not NxCxHxW */
} written_value;

/* The layer being written. */
typedef struct {
    writer *w;
    const node *n;
    tensor_shape input; /* of its first input */
    const char *output;
    /* Of its main node: the layer's inputs, then its parameters. */
    const char *operands[MAX_INPUTS + MAX_NODE_PARAMS];
    int operand_count;
} layer_writer;

static const char *part_name(const layer_writer *l, const char *role)
{
    return writer_text(l->w, "%s#%s", l->n->name, role);
}

/* A node before the main one. Returns its output. */
static const char *write_part(const layer_writer *l, const char *op_type, const char *role,
                              const char *const *inputs, int count)
{
    const char *name = part_name(l, role);
    write_node(l->w, op_type, name, name, inputs, count);
    write_doc_string(l->w, LAYER_MARK "part");
    return name;
}

static void write_main(const layer_writer *l, const char *op_type)
{
    write_node(l->w, op_type, l->n->name, l->output, l->operands, l->operand_count);
    write_doc_string(l->w, writer_text(l->w, LAYER_MARK "%s", l->n->op->name));
}

static void add_scalar(layer_writer *l, const char *role, float number)
{
    l->operands[l->operand_count++] = write_scalar(l->w, part_name(l, role), number);
}

static void write_window(const layer_writer *l, const char *op_type, const int64_t pad[4])
{
    const attributes *a = &l->n->attributes;
    write_main(l, op_type);
    write_ints(l->w, "kernel_shape", a->kernel, 2);
    write_ints(l->w, "strides", a->stride, 2);
    write_ints(l->w, "pads", pad, 4);
    if (a->dilation[0] > 1 || a->dilation[1] > 1)
        write_ints(l->w, "dilations", a->dilation, 2);
}

static void write_conv(layer_writer *l, const char *op_type)
{
    write_window(l, op_type, l->n->attributes.pad);
    write_int(l->w, "group", l->n->attributes.groups);
}

static void write_dense(layer_writer *l, const char *op_type)
{
    write_main(l, op_type);
    write_int(l->w, "transB", !l->n->attributes.transposed);
}

static void write_batchnorm(layer_writer *l, const char *op_type)
{
    write_main(l, op_type);
    write_float(l->w, "epsilon", (float)l->n->attributes.epsilon);
    write_float(l->w, "momentum", (float)(1 - l->n->attributes.momentum));
}

static void write_explicit_pad(layer_writer *l, const int64_t pad[4], float fill)
{
    const int64_t sizes[] = {0, 0, pad[0], pad[1], 0, 0, pad[2], pad[3]};
    const char *inputs[] = {l->operands[0], write_integers(l->w, part_name(l, "pads"), sizes, 8),
                            write_scalar(l->w, part_name(l, "fill"), fill)};
    l->operands[0] = write_part(l, "Pad", "padded", inputs, 3);
}

/* Runtimes disagree on two things in ceil mode: whether a window may start in the trailing padding,
 * and whether an average counts the taps that overhang it. Where either would matter, the pool is
 * written in floor mode, with the overhang as padding that is not counted. */
static void write_pool(layer_writer *l, const char *op_type)
{
    const attributes *a = &l->n->attributes;
    const bool average = l->n->op == &op_avgpool;
    int64_t overhang[4] = {0}, pad[4];
    bool drops_window = false, oversized = false;
    for (int i = 0; i < 2; i++) {
        const int64_t padded = a->pad[i] + (i ? l->input.w : l->input.h) + a->pad[i + 2];
        const int64_t last_start = ((i ? l->n->shape.w : l->n->shape.h) - 1) * a->stride[i];
        const int64_t end = last_start + a->dilation[i] * (a->kernel[i] - 1) + 1;
        overhang[i + 2] = max64(end - padded, 0);
        drops_window = drops_window || end < padded;
    }
    const bool padded = a->pad[0] || a->pad[1] || a->pad[2] || a->pad[3];
    const bool miscounts = average && a->count_pad && (overhang[2] || overhang[3]);
    const bool ceil = a->ceil && !drops_window && !miscounts;
    for (int i = 0; i < 4; i++) {
        pad[i] = (miscounts ? 0 : a->pad[i]) + (ceil ? 0 : overhang[i]);
        oversized = oversized || pad[i] >= a->kernel[i % 2];
    }
    if (miscounts && padded)
        write_explicit_pad(l, a->pad, 0);
    /* ONNX Runtime wants less padding than taps, even when they are dilated. */
    if (oversized) {
        for (int i = 0; i < 4; i++)
            pad[i] = a->pad[i] + overhang[i];
        write_explicit_pad(l, pad, -INFINITY);
        memset(pad, 0, sizeof pad);
    }
    write_window(l, op_type, pad);
    write_int(l->w, "ceil_mode", ceil && !oversized);
    if (average)
        write_int(l->w, "count_include_pad", a->count_pad && !miscounts);
}

static const char *write_averaging_matrix(const layer_writer *l, int axis)
{
    const int64_t in = axis ? l->input.w : l->input.h, out = axis ? l->n->shape.w : l->n->shape.h;
    float *matrix = pool_alloc(&l->w->memory, in * out, sizeof *matrix);
    if (!matrix)
        return "";
    for (int64_t i = 0; i < in * out; i++)
        matrix[i] = averaging_matrix(axis, in, out, i);
    return write_tensor(l->w, part_name(l, axis ? "columns" : "rows"), ONNX_FLOAT,
                        (onnx_shape){2, {axis ? in : out, axis ? out : in}}, matrix);
}

static void write_adaptive_pool(layer_writer *l, const char *op_type)
{
    const tensor_shape in = l->input, out = l->n->shape;
    if (in.h % out.h == 0 && in.w % out.w == 0) {
        const int64_t kernel[] = {in.h / out.h, in.w / out.w};
        write_main(l, op_type);
        write_ints(l->w, "kernel_shape", kernel, 2);
        write_ints(l->w, "strides", kernel, 2);
        return;
    }
    const char *inputs[] = {l->operands[0], write_averaging_matrix(l, 1)};
    l->operands[0] = write_averaging_matrix(l, 0);
    l->operands[l->operand_count++] = write_part(l, "MatMul", "narrowed", inputs, 2);
    write_main(l, "MatMul");
}

static void write_relu6(layer_writer *l, const char *op_type)
{
    add_scalar(l, "min", 0);
    add_scalar(l, "max", 6);
    write_main(l, op_type);
}

static void write_silu(layer_writer *l, const char *op_type)
{
    l->operands[l->operand_count++] = write_part(l, "Sigmoid", "gate", l->operands, 1);
    write_main(l, op_type);
}

static void write_dropout(layer_writer *l, const char *op_type)
{
    add_scalar(l, "ratio", (float)l->n->attributes.rate);
    write_main(l, op_type);
}

static void write_add(layer_writer *l, const char *op_type)
{
    write_main(l, l->operand_count > 2 ? "Sum" : op_type);
}

static void write_concat(layer_writer *l, const char *op_type)
{
    write_main(l, op_type);
    write_int(l->w, "axis", 1);
}

typedef struct {
    const op *kind;
    const char *op_type;
    enum { KEEPS_RANK, NEEDS_IMAGE, NEEDS_FLAT, FLATTENS } rank;
    void (*write)(layer_writer *l, const char *op_type); /* NULL for one plain node */
} layer_form;

static const layer_form *form_of(const op *kind)
{
    static const layer_form forms[] = {
        {&op_conv, "Conv", NEEDS_IMAGE, write_conv},
        {&op_dense, "Gemm", NEEDS_FLAT, write_dense},
        {&op_batchnorm, "BatchNormalization", KEEPS_RANK, write_batchnorm},
        {&op_maxpool, "MaxPool", NEEDS_IMAGE, write_pool},
        {&op_avgpool, "AveragePool", NEEDS_IMAGE, write_pool},
        {&op_global_avgpool, "GlobalAveragePool", NEEDS_IMAGE, NULL},
        {&op_adaptive_avgpool, "AveragePool", NEEDS_IMAGE, write_adaptive_pool},
        {&op_relu, "Relu", KEEPS_RANK, NULL},
        {&op_relu6, "Clip", KEEPS_RANK, write_relu6},
        {&op_silu, "Mul", KEEPS_RANK, write_silu},
        {&op_sigmoid, "Sigmoid", KEEPS_RANK, NULL},
        {&op_tanh, "Tanh", KEEPS_RANK, NULL},
        {&op_dropout, "Dropout", KEEPS_RANK, write_dropout},
        {&op_add, "Add", KEEPS_RANK, write_add},
        {&op_concat, "Concat", KEEPS_RANK, write_concat},
        {&op_flatten, "Flatten", FLATTENS, NULL},
        {&op_softmax, "Softmax", NEEDS_FLAT, NULL},
    };
    for (int i = 0; i < COUNT_OF(forms); i++)
        if (forms[i].kind == kind)
            return &forms[i];
    return NULL;
}

/* A flat value is Fx1x1 to pleat, but ONNX wants the rank changed in so many words. */
static const char *with_rank(const layer_writer *l, written_value x, bool flat)
{
    if (x.flat == flat)
        return x.name;
    if (flat)
        return write_part(l, "Flatten", "flat", &x.name, 1);
    const char *axes = part_name(l, writer_text(l->w, "axes%d", l->operand_count));
    const char *inputs[] = {x.name, write_integers(l->w, axes, (const int64_t[]){2, 3}, 2)};
    return write_part(l, "Unsqueeze", writer_text(l->w, "image%d", l->operand_count), inputs, 2);
}

static bool classifies(const graph *g)
{
    return graph_output(g).h * graph_output(g).w == 1;
}

static const char *output_name(const graph *g)
{
    const int last = g->count - 1;
    return is_made_of_sigmoids(g, last) || g->nodes[last].op == &op_softmax ? "probabilities"
                                                                            : "logits";
}

/* Constants are Constant nodes, which import does not train either. Returns the tensor's name. */
static const char *write_parameter(const layer_writer *l, const pleat_model *model, int index)
{
    const node *n = l->n,
               *owner = is_tied(n, index) ? &model->graph.nodes[n->attributes.tied_to[index]] : n;
    const parameter *p = &n->params[index], *shared = &owner->params[index];
    const char *name = writer_text(l->w, "%s", parameter_name(owner, index).chars);
    onnx_shape shape = {.rank = p->rank};
    memcpy(shape.dims, p->shape, sizeof p->shape);
    if (owner == n && is_constant(n, index))
        return write_constant(l->w, name, shape, model->weights + p->offset);
    if (owner == n)
        return write_tensor(l->w, name, ONNX_FLOAT, shape, model->weights + p->offset);
    if (index == BIAS || n->attributes.transposed ||
        memcmp(p->shape, shared->shape, sizeof p->shape) == 0)
        return name;
    const char *inputs[] = {name, write_integers(l->w, part_name(l, "shape"), p->shape, p->rank)};
    return write_part(l, "Reshape", "weight", inputs, 2);
}

static pleat_status write_layer(writer *w, const pleat_model *model, int index,
                                written_value *values, pleat_error *error)
{
    const graph *g = &model->graph;
    const node *n = &g->nodes[index];
    const layer_form *form = form_of(n->op);
    if (!form)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED, "layer '%s': %s has no form in ONNX", n->name,
                    n->op->name);
    bool flat = form->rank != NEEDS_IMAGE;
    for (int i = 0; i < n->input_count && form->rank == KEEPS_RANK; i++)
        flat = flat && values[n->inputs[i]].flat;

    layer_writer l = {.w = w, .n = n, .input = g->nodes[n->inputs[0]].shape};
    for (; l.operand_count < n->input_count; l.operand_count++) {
        const written_value x = values[n->inputs[l.operand_count]];
        l.operands[l.operand_count] = form->rank == FLATTENS ? x.name : with_rank(&l, x, flat);
    }
    for (int i = 0; i < n->param_count; i++)
        l.operands[l.operand_count++] = write_parameter(&l, model, i);
    /* The logits of a classifier are NxF, whichever layer gives them. */
    const bool last = index == g->count - 1, needs_flatten = last && classifies(g) && !flat;
    l.output = last && !needs_flatten ? output_name(g) : part_name(&l, "out");
    if (form->write)
        form->write(&l, form->op_type);
    else
        write_main(&l, form->op_type);
    if (needs_flatten)
        write_node(w, "Flatten", part_name(&l, "logits"), output_name(g), &l.output, 1);
    values[index] = (written_value){l.output, flat};
    return PLEAT_OK;
}

static pleat_status write_graph(writer *w, const pleat_model *model, bool with_scaling,
                                pleat_error *error)
{
    const graph *g = &model->graph;
    const tensor_shape in = g->nodes[0].shape, out = graph_output(g);
    write_graph_input(w, "input", (onnx_shape){4, {-1, in.c, in.h, in.w}});
    write_graph_output(w, output_name(g),
                       (onnx_shape){classifies(g) ? 2 : 4, {-1, out.c, out.h, out.w}});
    written_value *values = pool_alloc(&w->memory, g->count, sizeof *values);
    if (!values)
        return FAIL_MEMORY(error, MIB, "the ONNX graph");
    if (with_scaling)
        write_scaling(w, model, "input");
    values[0] = (written_value){with_scaling ? SCALED_INPUT : "input", false};
    for (int i = 1; i < g->count; i++)
        TRY(write_layer(w, model, i, values, error));
    return PLEAT_OK;
}

pleat_status onnx_save(const pleat_model *model, const char *path, bool with_scaling,
                       pleat_error *error)
{
    char *classes = classes_to_json(model), *steps = preprocessing_to_json(model, with_scaling);
    char *record = record_to_json(&model->record, false);
    text_buffer manual = {0};
    text_append(&manual, "To prepare an image for 'input':\n");
    describe_input_steps(model, with_scaling, &manual);
    writer w;
    writer_start(&w, IR_VERSION, OPSET);
    w.model.doc_string = manual.chars;
    write_metadata(&w, KEY_FORMAT, writer_text(&w, "%d", format_version(model, with_scaling)));
    write_metadata(&w, KEY_CLASSES, classes);
    write_metadata(&w, KEY_PREPROCESSING, steps);
    write_metadata(&w, KEY_TRAINED_ON, record);
    pleat_status status = write_graph(&w, model, with_scaling, error);
    if (status == PLEAT_OK && (w.memory.failed || !classes || !steps || !record || manual.failed))
        status = FAIL_MEMORY(error, MIB, "the ONNX graph");
    if (status == PLEAT_OK)
        status = message_save(&w.model, model->weights,
                              (size_t)float_bytes(model->graph.arena_floats), path, error);
    pool_free(&w.memory);
    free(classes);
    free(steps);
    free(record);
    free(manual.chars);
    return status;
}
