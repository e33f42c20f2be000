#include "model/onnx/scope.h"

#include "ops/onnx/standardized.h"

value *find_value(const void *all, const char *name)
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

pleat_status declare_values(importer *im, const Onnx__Graph *g, scope *s, pleat_error *error)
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

bool is_read(const scope *s, const Onnx__Node *source)
{
    for (size_t i = 0; i < source->n_output; i++) {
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
pleat_status count_readers(const importer *im, const Onnx__Graph *g, const scope *s,
                           pleat_error *error)
{
    for (size_t i = 0; i < g->n_output; i++)
        TRY(add_reader(s, g->output[i]->name, error));
    for (size_t i = g->n_node; i-- > 0;) {
        const Onnx__Node *source = g->node[i];
        const bool live = is_read(s, source);
        for (size_t j = 0; live && j < needed_inputs(im, source); j++)
            if (source->input[j][0])
                TRY(add_reader(s, source->input[j], error));
    }
    return PLEAT_OK;
}
