/* From a model to ONNX. Each op writes its own layers; see ops/onnx/forms.h. */
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "formats/onnx/writer.h"
#include "graph/op.h"
#include "model/answer_task.h"
#include "model/input_steps.h"
#include "model/model_metadata.h"
#include "model/onnx/export_ends.h"
#include "model/onnx/export_scaling.h"
#include "model/onnx/onnx.h"
#include "model/scan_metadata.h"
#include "ops/onnx/forms.h"

/* Those of ONNX 1.12, from 2022. */
enum { IR_VERSION = 8, OPSET = 17 };

typedef struct {
    const char *name;
    int rank; /* 2 for NxC, and one more for each spatial axis */
} written_value;

/* A vector is Cx1x1 to pleat, but ONNX wants the rank changed in so many words. */
static const char *with_rank(const layer_writer *l, written_value x, int rank)
{
    if (x.rank == rank)
        return x.name;
    if (rank == 2)
        return write_part(l, "Flatten", "flat", &x.name, 1);
    const char *axes = part_name(l, writer_text(l->w, "axes%d", l->operand_count));
    const char *inputs[] = {
        x.name, write_integers(l->w, axes, (const int64_t[]){2, 3, 4}, abs(rank - x.rank))};
    return write_part(l, rank > x.rank ? "Unsqueeze" : "Squeeze",
                      writer_text(l->w, "image%d", l->operand_count), inputs, 2);
}

static int rank_of_operands(const node *n, const written_value *values)
{
    if (n->op->onnx->rank == NEEDS_FLAT || n->op->onnx->rank == FLATTENS)
        return 2;
    /* Filters fix the rank, though a sum or a product may have given the input more axes of 1. */
    if (n->op->onnx->rank == NEEDS_IMAGE && n->param_count > 0)
        return n->params[WEIGHT].rank;
    int64_t rank = 2 + n->spatial_axes;
    for (int i = 0; i < n->input_count && n->op->onnx->rank != RESHAPES; i++)
        rank = max64(rank, values[n->inputs[i]].rank);
    return rank == 2 && n->op->onnx->rank == NEEDS_IMAGE ? 4 : (int)rank;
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
    const int rank = rank_of_operands(n, values);
    layer_writer l = {.w = w, .n = n, .input = g->nodes[n->inputs[0]].shape, .rank = rank};
    for (; l.operand_count < n->input_count; l.operand_count++) {
        const written_value x = values[n->inputs[l.operand_count]];
        l.operands[l.operand_count] =
            form->rank == FLATTENS || form->rank == RESHAPES ? x.name : with_rank(&l, x, rank);
    }
    for (int i = 0; i < n->param_count; i++)
        l.operands[l.operand_count++] = write_parameter(&l, model, i);
    l.output = name_of_result(&l, model);
    if (form->write)
        form->write(&l, form->written_as);
    else
        write_main(&l, form->written_as);
    values[index] = (written_value){l.output, rank};
    return PLEAT_OK;
}

static pleat_status write_graph(writer *w, const pleat_model *model, bool with_scaling,
                                pleat_error *error)
{
    const graph *g = &model->graph;
    written_value *values = pool_alloc(&w->memory, g->count, sizeof *values);
    if (!values)
        return FAIL_MEMORY(error, MIB, "the ONNX graph");
    for (int i = 0; i < g->input_count; i++)
        values[i] = (written_value){write_input(w, model, i), 2 + g->nodes[i].spatial_axes};
    if (with_scaling) {
        TRY(write_scaling(w, model, values[0].name, error));
        values[0].name = SCALED_INPUT;
    }
    for (int i = g->input_count; i < g->count; i++)
        TRY(write_layer(w, model, i, values, error));
    for (int i = 0; i < graph_output_count(g); i++) {
        written_value result = values[graph_output_place(g, i)];
        if (i == 0 && model->answers.mean)
            result.name = write_units(w, model, result.name, result.rank);
        write_output(w, model, i, result.name, result.rank);
    }
    return PLEAT_OK;
}

pleat_status onnx_save(const pleat_model *model, const char *path, bool with_scaling,
                       pleat_error *error)
{
    char *classes = classes_to_json(model), *steps = preprocessing_to_json(model, with_scaling);
    char *record = record_to_json(&model->record, false);
    char *scans = model->task != PLEAT_TASK_AUTO ? scans_to_json(model) : NULL;
    char *answers = model->answers.task ? answers_to_json(model) : NULL;
    text_buffer manual = {0};
    manual.failed = (model->task != PLEAT_TASK_AUTO && !scans) || (model->answers.task && !answers);
    text_append(&manual, "To prepare an image for 'input':\n");
    describe_input_steps(model, with_scaling, &manual);
    writer w;
    writer_start(&w, IR_VERSION, OPSET);
    w.model.doc_string = manual.chars;
    write_metadata(&w, KEY_FORMAT, writer_text(&w, "%d", format_version(model, with_scaling)));
    write_metadata(&w, KEY_CLASSES, classes);
    write_metadata(&w, KEY_PREPROCESSING, steps);
    write_metadata(&w, KEY_TRAINED_ON, record);
    if (scans)
        write_metadata(&w, KEY_SCANS, scans);
    if (answers)
        write_metadata(&w, KEY_TASK, answers);
    pleat_status status = write_graph(&w, model, with_scaling, error);
    writer_finish(&w);
    if (status == PLEAT_OK && (w.memory.failed || !classes || !steps || !record || manual.failed))
        status = FAIL_MEMORY(error, MIB, "the ONNX graph");
    if (status == PLEAT_OK)
        status = message_save(&w.model, model->weights,
                              (size_t)float_bytes(model->graph.arena_floats), path, error);
    pool_free(&w.memory);
    free(classes);
    free(steps);
    free(record);
    free(scans);
    free(answers);
    free(manual.chars);
    return status;
}
