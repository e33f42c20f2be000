/* From a model to ONNX. Each op writes its own layers; see ops/onnx/forms.h. */
#include <string.h>

#include "base/memory.h"
#include "formats/onnx/writer.h"
#include "graph/op.h"
#include "model/input_steps.h"
#include "model/model_metadata.h"
#include "model/onnx/export_scaling.h"
#include "model/onnx/onnx.h"
#include "model/outputs.h"
#include "ops/onnx/forms.h"

/* Those of ONNX 1.12, from 2022. */
enum { IR_VERSION = 8, OPSET = 17 };

typedef struct {
    const char *name;
    bool flat; /* NxF, not NxCxHxW */
} written_value;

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
    return shape_pixels(graph_output(g)) == 1;
}

static const char *output_name(const graph *g)
{
    const int last = g->count - 1;
    return is_made_of_sigmoids(g, last) || g->nodes[last].op->comes_last ? "probabilities"
                                                                         : "logits";
}

/* Constants are Constant nodes, which import does not train either. Returns the tensor's name. */
static const char *write_parameter(const layer_writer *l, const pleat_model *model, int index)
{
    const node *n = l->n,
               *owner = is_tied(n, index) ? &model->graph.nodes[n->use.tied_to[index]] : n;
    const parameter *p = &n->params[index], *shared = &owner->params[index];
    const char *name = writer_text(l->w, "%s", parameter_name(owner, index).chars);
    onnx_shape shape = {.rank = p->rank};
    memcpy(shape.dims, p->shape, sizeof p->shape);
    if (owner == n && is_constant(n, index))
        return write_constant(l->w, name, shape, model->weights + p->offset);
    if (owner == n)
        return write_tensor(l->w, name, ONNX_FLOAT, shape, model->weights + p->offset);
    if (index == BIAS || n->use.transposed || memcmp(p->shape, shared->shape, sizeof p->shape) == 0)
        return name;
    const char *inputs[] = {name, write_integers(l->w, part_name(l, "shape"), p->shape, p->rank)};
    return write_part(l, "Reshape", "weight", inputs, 2);
}

static pleat_status write_layer(writer *w, const pleat_model *model, int index,
                                written_value *values, pleat_error *error)
{
    const graph *g = &model->graph;
    const node *n = &g->nodes[index];
    const onnx_forms *form = n->op->onnx;
    if (!form)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED, "layer '%s': %s has no form in ONNX", n->name,
                    n->op->name);
    bool flat = form->rank != NEEDS_IMAGE;
    for (int i = 0; i < n->input_count && form->rank == KEEPS_RANK; i++)
        flat = flat && values[n->inputs[i]].flat;

    layer_writer l = {.w = w, .n = n, .input = g->nodes[n->inputs[0]].shape, .rank = flat ? 2 : 4};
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
        form->write(&l, form->written_as);
    else
        write_main(&l, form->written_as);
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
