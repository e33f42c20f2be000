/* From a file's graph to a model: which nodes matter, what goes in and out, and the metadata. */
#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <string.h>

#include "formats/onnx/side_file.h"
#include "model/model_metadata.h"
#include "model/onnx/assemble.h"
#include "model/onnx/import_ends.h"
#include "model/onnx/onnx.h"
#include "model/outputs.h"
#include "ops/list.h"
#include "ops/onnx/constants.h"
#include "ops/onnx/matcher.h"
#include "ops/onnx/operators.h"
#include "ops/onnx/standardized.h"

enum { NEWEST_OPSET = 29 };

/* Every value that the graph defines. */
typedef struct {
    json_t *places; /* from names to indices in `values` */
    value *values;
    value *scaled_input; /* where pleat's own scaling of pixels ends, and the network starts */
} scope;

static value *find_value(const void *all, const char *name)
{
    const scope *s = all;
    const json_t *place = json_object_get(s->places, name);
    return place ? &s->values[json_integer_value(place)] : NULL;
}

/* An empty name stands for an output that is not wanted. */
static pleat_status declare(scope *s, const char *name, const Onnx__Tensor *stored,
                            pleat_error *error)
{
    if (!name[0])
        return PLEAT_OK;
    if (find_value(s, name))
        return MALFORMED(error, "'%s' is defined twice", name);
    const size_t place = json_object_size(s->places);
    s->values[place] = (value){.name = name, .stored = stored};
    return json_object_set_new_nocheck(s->places, name, json_integer((json_int_t)place)) == 0
               ? PLEAT_OK
               : FAIL_MEMORY(error, place * KIB, "the graph");
}

static pleat_status declare_values(importer *im, const Onnx__Graph *g, scope *s, pleat_error *error)
{
    size_t count = g->n_initializer + g->n_input;
    for (size_t i = 0; i < g->n_node; i++)
        count += g->node[i]->n_output;
    s->values = pool_alloc(&im->memory, (int64_t)count, sizeof *s->values);
    im->weights = pool_alloc(&im->memory, MAX_NODES, sizeof *im->weights);
    if (!s->places || !s->values || !im->weights)
        return FAIL_MEMORY(error, count * sizeof *s->values, "the graph");
    for (size_t i = 0; i < g->n_initializer; i++)
        TRY(declare(s, g->initializer[i]->name, g->initializer[i], error));
    /* Older files list their weights among the inputs too. */
    for (size_t i = 0; i < g->n_input; i++)
        if (!find_value(s, g->input[i]->name))
            TRY(declare(s, g->input[i]->name, NULL, error));
    for (size_t i = 0; i < g->n_node; i++) {
        for (size_t j = 0; j < g->node[i]->n_output; j++) {
            TRY(declare(s, g->node[i]->output[j], NULL, error));
            if (g->node[i]->output[j][0])
                find_value(s, g->node[i]->output[j])->maker = g->node[i];
        }
    }
    return PLEAT_OK;
}

/* Whether the network reads one of the node's outputs, from number `first` on. */
static bool is_read(const scope *s, const Onnx__Node *source, size_t first)
{
    for (size_t i = first; i < source->n_output; i++) {
        const value *v = source->output[i][0] ? find_value(s, source->output[i]) : NULL;
        if (v && v->readers > 0 && v != s->scaled_input)
            return true;
    }
    return false;
}

static pleat_status add_reader(const scope *s, const char *name, pleat_error *error)
{
    value *v = find_value(s, name);
    if (!v)
        return MALFORMED(error, "nothing defines '%s'", name);
    v->readers++;
    return PLEAT_OK;
}

/* Nodes come after their inputs, so one pass from the end finds all that the outputs need. */
static pleat_status count_readers(const importer *im, const Onnx__Graph *g, const scope *s,
                                  pleat_error *error)
{
    for (size_t i = 0; i < g->n_output; i++)
        TRY(add_reader(s, g->output[i]->name, error));
    for (size_t i = g->n_node; i-- > 0;) {
        const Onnx__Node *source = g->node[i];
        const bool live = is_read(s, source, 0);
        for (size_t j = 0; live && j < needed_inputs(im, source); j++)
            if (source->input[j][0])
                TRY(add_reader(s, source->input[j], error));
    }
    return PLEAT_OK;
}

static pleat_status check_operators(const Onnx__Graph *g, const scope *s, pleat_error *error)
{
    char list[768] = "", entry[128]; /* " A, B," */
    int count = 0;
    for (size_t i = 0; i < g->n_node; i++) {
        const Onnx__Node *source = g->node[i];
        if (is_supported(source) || !is_read(s, source, 0))
            continue;
        snprintf(entry, sizeof entry, " %.60s%s%.60s,", source->domain,
                 source->domain[0] ? "." : "", source->op_type);
        if (!strstr(list, entry)) {
            snprintf(list + strlen(list), sizeof list - strlen(list), "%s", entry);
            count++;
        }
    }
    return count == 0 ? PLEAT_OK
                      : UNSUPPORTED(error, "unsupported operator%s:%.*s", count > 1 ? "s" : "",
                                    (int)strlen(list) - 1, list);
}

static pleat_status start_draft(importer *im, const Onnx__Graph *g, const scope *s,
                                known_sizes known, pleat_error *error)
{
    graph_input inputs[MAX_INPUTS];
    int count = 0;
    for (size_t i = 0; i < g->n_input; i++) {
        value *v = find_value(s, g->input[i]->name);
        if (v && !v->stored && v->readers == 0 && count == 0)
            v = s->scaled_input;
        if (!v || v->stored || v->readers == 0)
            continue;
        if (count == MAX_INPUTS)
            return UNSUPPORTED(error, "the graph has more than %d inputs", MAX_INPUTS);
        inputs[count++] = (graph_input){g->input[i], v};
    }
    return import_inputs(im, g, inputs, count, known, error);
}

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

static pleat_status interpret_all(importer *im, const Onnx__Graph *g, const scope *s,
                                  pleat_error *error)
{
    const value_lookup values = {find_value, fetch_input, s};
    for (size_t i = 0; i < g->n_node; i++)
        if (is_read(s, g->node[i], 0))
            mark_chain_links(&values, g->node[i]);
    for (size_t i = 0; i < g->n_node; i++)
        if (is_read(s, g->node[i], 0) && !postpone_node(&values, g->node[i]))
            TRY(interpret_named(im, s, g->node[i], error));
    return PLEAT_OK;
}

static pleat_status read_opset(importer *im, const Onnx__Model *file, pleat_error *error)
{
    if (!file->graph || file->n_opset_import == 0)
        return MALFORMED(error, "truncated or damaged ONNX: it has no %s",
                         file->graph ? "opset" : "graph");
    for (size_t i = 0; i < file->n_opset_import; i++)
        if (is_standard_domain(file->opset_import[i]->domain))
            im->opset = file->opset_import[i]->version;
    if (im->opset > NEWEST_OPSET)
        NOTICE(im, "%s has opset %" PRId64 "; its operators are read as those of opset %d",
               im->path, im->opset, NEWEST_OPSET);
    return PLEAT_OK;
}

static const char *metadata_of(const Onnx__Model *file, const char *key)
{
    return entry_value(file->metadata_props, file->n_metadata_props, key);
}

static pleat_status read_metadata(const Onnx__Model *file, const scope *s, pleat_model *model,
                                  pleat_error *error)
{
    const char *classes = metadata_of(file, KEY_CLASSES),
               *steps = metadata_of(file, KEY_PREPROCESSING);
    preprocessing *p = &model->preprocessing;
    model->info.trained = 1;
    p->standardize = PLEAT_STANDARDIZE_NONE;
    TRY(classes ? classes_from_json(classes, model, error)
                : model_set_classes(model, &(name_list){0}, error));
    TRY(trained_on_from_json(metadata_of(file, KEY_TRAINED_ON), model, error));
    if (steps)
        TRY(preprocessing_from_json(steps, model, error));
    /* If an optimiser has merged the scaling into the network, that takes pixels of 0 to 255. */
    for (int64_t c = 0; p->in_graph && !s->scaled_input && c < model->info.input[0]; c++) {
        p->standardize = PLEAT_STANDARDIZE_CHANNEL;
        p->mean[c] = 0;
        p->deviation[c] = 1.0F / UINT8_MAX;
    }
    p->in_graph = s->scaled_input;
    return PLEAT_OK;
}

static pleat_status note_side_files(const importer *im, const scope *s, pleat_model *model,
                                    pleat_error *error)
{
    for (const value *v = s->values; v < s->values + json_object_size(s->places); v++) {
        char path[PATH_MAX];
        if (v->kind != VALUE_CONSTANT || !v->stored || !in_side_file(v->stored))
            continue;
        TRY(side_file_find(v->stored, im->path, path, error));
        TRY(model_note_file(model, path, error));
    }
    return PLEAT_OK;
}

/* Whether the value is NxC, perhaps with more axes of size 1, and a softmax over C. */
static bool is_softmax_of_classes(const importer *im, const value *v)
{
    const node *n = &im->draft.nodes[v->layer];
    return v->kind == VALUE_IMAGE && n->op && n->op->softmax_of_sample &&
           n->op->softmax_of_sample(n) && v->shape.dims[0] == im->batch &&
           (v->shape.rank < 2 ? !im->is_one_sample : v->shape.dims[1] == shape_values(n->shape));
}

/* A last softmax needs no layer, unless sigmoids before it would pass for the probabilities. */
static pleat_status finish_output(importer *im, value *output, graph_end *end, pleat_error *error)
{
    const bool softmax =
        !im->is_pleats && im->draft.output_count == 0 && is_softmax_of_classes(im, output);
    if (softmax) {
        output->layer = im->draft.nodes[output->layer].inputs[0];
        NOTICE(im, "%s ends in a softmax, which is left off: pleat's outputs are logits", im->path);
    }
    TRY(settle_output(im, output, end, error));
    if (softmax && is_made_of_sigmoids(&im->draft, output->layer)) {
        node last = layer_on(op_named(slice_of("softmax")), output);
        TRY(add_layer(im, &last, output->shape.rank, error));
        output->layer = im->result.layer;
    }
    return PLEAT_OK;
}

/* A single output leaves its name to the model. */
static pleat_status add_outputs(importer *im, const Onnx__Graph *g, const scope *s,
                                pleat_error *error)
{
    for (size_t i = 0; i < g->n_output; i++) {
        value output = *find_value(s, g->output[i]->name);
        graph_end end;
        if (output.kind == VALUE_UNKNOWN)
            return UNSUPPORTED(error, "no node computes the output '%.200s'", output.name);
        char name[MAX_NAME] = "";
        if (output.kind == VALUE_IMAGE && output.layer < im->draft.input_count && output.was_cast)
            return UNSUPPORTED(
                error, "the graph only converts between types, and pleat computes all in fp32");
        TRY(finish_output(im, &output, &end, error));
        if (g->n_output > 1)
            name_end(im, output.name, true, name);
        TRY(from_graph(graph_add_named_output(&im->draft, output.layer, name, &end, error), error));
    }
    return PLEAT_OK;
}

static pleat_status import_model(importer *im, const Onnx__Model *file, scope *s, known_sizes input,
                                 pleat_model **model, pleat_error *error)
{
    const Onnx__Graph *g = file->graph;
    if (metadata_of(file, KEY_FORMAT))
        TRY(check_format_version(metadata_of(file, KEY_FORMAT), error));
    im->is_pleats = metadata_of(file, KEY_PREPROCESSING);
    im->is_pytorchs = strcmp(file->producer_name, "pytorch") == 0;
    TRY(read_opset(im, file, error));
    if (g->n_sparse_initializer > 0)
        return UNSUPPORTED(error, "sparse weights are not supported");
    TRY(declare_values(im, g, s, error));
    s->scaled_input = im->is_pleats ? find_value(s, SCALED_INPUT) : NULL;
    TRY(count_readers(im, g, s, error));
    TRY(check_operators(g, s, error));
    if (g->n_output == 0)
        return UNSUPPORTED(error, "the graph has 0 outputs");
    TRY(start_draft(im, g, s, input, error));
    TRY(interpret_all(im, g, s, error));
    TRY(add_outputs(im, g, s, error));
    TRY(assemble_model(im, model, error));
    (*model)->info.free_size = im->has_free_size;
    TRY(note_side_files(im, s, *model, error));
    return read_metadata(file, s, *model, error);
}

/* Frees all that the importer holds. */
static pleat_status try_import(importer *im, const Onnx__Model *file, known_sizes input,
                               pleat_model **model, pleat_error *error)
{
    scope s = {.places = json_object()};
    const pleat_status status = import_model(im, file, &s, input, model, error);
    json_decref(s.places);
    graph_free(&im->draft);
    pool_free(&im->memory);
    return status;
}

pleat_status onnx_read(const pleat_context *context, reader *in, known_sizes input,
                       pleat_model **model, pleat_error *error)
{
    onnx_file file;
    TRY(message_read(in, &file, error));
    importer im = {.context = context, .path = in->path};
    pleat_model *made = NULL;
    pleat_status status = try_import(&im, file.model, input, &made, error);
    if (status == PLEAT_ERROR_UNSUPPORTED && !made && im.mixes_samples && !is_symbolic(im.batch)) {
        im = (importer){.context = context, .path = in->path, .is_one_sample = true};
        status = try_import(&im, file.model, input, &made, error);
    }
    message_free(&file);
    if (status == PLEAT_OK) {
        *model = made;
    } else {
        model_destroy(made);
        error_prefix(error, "%s", in->path);
    }
    return status;
}
