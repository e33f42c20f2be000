#include "model/onnx/interpret.h"

#include <string.h>

#include "ops/onnx/constants.h"
#include "ops/onnx/matcher.h"
#include "ops/onnx/operators.h"
#include "ops/onnx/standardized.h"

static pleat_status interpret_named(importer *im, const scope *s, const Onnx__Node *source,
                                    pleat_error *error);

/* Initializers are checked as they are first read, so that unused ones do no harm. */
static pleat_status fetch_input(importer *im, const void *s, const char *name, value **input,
                                pleat_error *error)
{
    value *v = *input = find_value(s, name);
    if (v && v->postponed_depth) {
        v->postponed_depth = 0;
        return interpret_named(im, s, v->maker, error);
    }
    if (!v || (v->kind == VALUE_UNKNOWN && !v->stored))
        return MALFORMED(error, "'%s' is read before it is computed", name);
    if (v->kind != VALUE_UNKNOWN)
        return PLEAT_OK;
    v->from_initializer = true;
    return stored_constant(im, v->stored, v, error);
}

/* Of real numbers that the current node has computed from constants. */
static void trace_origin(importer *im)
{
    value *made = &im->result;
    if (made->kind != VALUE_CONSTANT || made->integer || made->stored)
        return;
    for (int i = 0; i < im->input_count; i++) {
        const value *v = im->inputs[i];
        if (!v || v->kind != VALUE_CONSTANT || v->integer)
            continue;
        made->from_initializer |= v->from_initializer;
        if (!made->origin && shape_count(&v->shape) == shape_count(&made->shape))
            made->origin = v->origin;
    }
}

/* Indices for a batch of two serve only to recognise a chain that changes nothing. */
static pleat_status trace_stand_ins(importer *im, pleat_error *error)
{
    for (int i = 0; i < im->input_count; i++) {
        if (!im->inputs[i] || !im->inputs[i]->stands_for_batch)
            continue;
        if (im->result.kind != VALUE_CONSTANT || !im->result.integer || im->node->n_output > 1)
            return refuse_batch_size(error);
        im->result.stands_for_batch = true;
    }
    return PLEAT_OK;
}

/* The output is NULL if it has no name. */
static void define_value(value *output, const value *result)
{
    if (!output)
        return;
    const value declared = *output;
    *output = *result;
    output->name = declared.name;
    output->readers = declared.readers;
    output->exclusive = result->exclusive && declared.readers == 1;
}

/* Defines all outputs but the first. The node's inputs go back to the views that they had, which
 * may suit their other readers better. */
static pleat_status import_with_outputs(importer *im, const scope *s, pleat_error *error)
{
    const Onnx__Node *source = im->node;
    value *inputs[MAX_INPUTS], before[MAX_INPUTS];
    const int count = im->input_count;
    for (int i = 0; i < count; i++)
        before[i] = (inputs[i] = im->inputs[i]) ? *inputs[i] : (value){0};
    im->wanted_outputs = 0;
    for (size_t i = 0; i < source->n_output; i++) {
        const value *v = find_value(s, source->output[i]);
        im->wanted_outputs |= (uint64_t)(v && v->readers > 0) << i;
        im->later_results[i] = (value){0};
    }
    TRY(import_node(im, error));
    TRY(trace_stand_ins(im, error));
    trace_origin(im);
    for (int i = 0; i < count; i++)
        if (before[i].kind == VALUE_IMAGE)
            *inputs[i] = before[i];
    for (size_t i = 1; i < source->n_output; i++) {
        if (im->wanted_outputs >> i & 1 && im->later_results[i].kind == VALUE_UNKNOWN)
            return UNSUPPORTED(error, "its output '%.200s' is not supported", source->output[i]);
        define_value(find_value(s, source->output[i]), &im->later_results[i]);
    }
    return PLEAT_OK;
}

static pleat_status interpret(importer *im, const scope *s, const Onnx__Node *source,
                              pleat_error *error)
{
    if (source->n_input > MAX_INPUTS || source->n_output > MAX_INPUTS)
        return UNSUPPORTED(error, "it has more than %d inputs or outputs", MAX_INPUTS);
    bool ends_chain;
    TRY(import_chain(im, &(value_lookup){find_value, fetch_input, s}, source, &ends_chain, error));
    if (!ends_chain) {
        /* Fetching may import other nodes. */
        value *inputs[MAX_INPUTS] = {0};
        const size_t count = needed_inputs(im, source);
        for (size_t i = 0; i < count; i++)
            if (source->input[i][0])
                TRY(fetch_input(im, s, source->input[i], &inputs[i], error));
        im->node = source;
        im->input_count = (int)count;
        memcpy(im->inputs, inputs, sizeof inputs);
        TRY(import_with_outputs(im, s, error));
    }
    define_value(find_value(s, source->output[0]), &im->result);
    return PLEAT_OK;
}

static pleat_status interpret_named(importer *im, const scope *s, const Onnx__Node *source,
                                    pleat_error *error)
{
    const pleat_status status = interpret(im, s, source, error);
    if (status != PLEAT_OK)
        error_prefix(error, "%s '%.200s'", source->op_type,
                     source->name[0] ? source->name : source->output[0]);
    return status;
}

pleat_status interpret_all(importer *im, const Onnx__Graph *g, const scope *s, pleat_error *error)
{
    const value_lookup values = {find_value, fetch_input, s};
    for (size_t i = 0; i < g->n_node; i++)
        if (is_read(s, g->node[i]))
            mark_chain_links(&values, g->node[i]);
    for (size_t i = 0; i < g->n_node; i++)
        if (is_read(s, g->node[i]) && !postpone_node(&values, g->node[i]))
            TRY(interpret_named(im, s, g->node[i], error));
    return PLEAT_OK;
}
