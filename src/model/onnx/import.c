/* From a file's graph to a model: what goes in and out, and the metadata. */
#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <string.h>

#include "formats/onnx/side_file.h"
#include "model/answer_task.h"
#include "model/model_metadata.h"
#include "model/onnx/assemble.h"
#include "model/onnx/import_ends.h"
#include "model/onnx/interpret.h"
#include "model/onnx/onnx.h"
#include "model/outputs.h"
#include "model/scan_metadata.h"
#include "ops/list.h"
#include "ops/onnx/operators.h"

enum { NEWEST_OPSET = 29 };

static pleat_status check_operators(const Onnx__Graph *g, const scope *s, pleat_error *error)
{
    char list[768] = "", entry[128]; /* " A, B," */
    int count = 0;
    for (size_t i = 0; i < g->n_node; i++) {
        const Onnx__Node *source = g->node[i];
        if (is_supported(source) || !is_read(s, source))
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
    TRY(scans_from_json(metadata_of(file, KEY_SCANS), model, error));
    TRY(answers_from_json(metadata_of(file, KEY_TASK), find_value(s, STANDARD_OUTPUT), model,
                          error));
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
        /* The model gives a regression's numbers their units, so the network ends before that. */
        const value *standard = i == 0 && im->is_pleats ? find_value(s, STANDARD_OUTPUT) : NULL;
        if (standard && standard->kind == VALUE_IMAGE && output.kind == VALUE_IMAGE)
            output.layer = standard->layer;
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
