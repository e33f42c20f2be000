#include "trial.h"

#include <stdio.h>

#include "model/description.h"
#include "probe.h"

tensor_shape shape_from_text(slice text, int *axes)
{
    int64_t sizes[1 + SPATIAL_AXES];
    *axes = slice_to_sizes(text, sizes, 1 + SPATIAL_AXES) - 1;
    if (*axes < 0)
        fail_msg("'%.*s' is not a shape", SLICE_ARGS(text));
    tensor_shape shape = vector_shape(sizes[0]);
    for (int i = 0; i < *axes; i++)
        shape.size[SPATIAL_AXES - *axes + i] = sizes[1 + i];
    return shape;
}

static void name_input(char name[MAX_NAME], const char *word, int index)
{
    snprintf(name, MAX_NAME, "%s%.0d", word, index ? index + 1 : 0);
}

static pleat_status build_graph(trial_plan plan, int64_t n, graph *g, pleat_error *error)
{
    for (slice rest = slice_of(plan.inputs); rest.start;) {
        char name[MAX_NAME];
        int axes;
        const tensor_shape shape = shape_from_text(slice_cut(&rest, ","), &axes);
        name_input(name, "bare", g->count);
        TRY(graph_add_input(g, name, shape, axes, error));
    }
    for (int i = 0; i < g->input_count; i++) {
        node probe = probe_of(i, n);
        name_input(probe.name, "input", i);
        TRY(graph_add(g, &probe, error));
    }
    for (slice rest = slice_of(plan.layers); rest.length > 0;)
        TRY(description_add_layer(slice_cut_line(&rest), g, error));
    for (slice rest = plan.outputs ? slice_of(plan.outputs) : (slice){0}; rest.start;) {
        char name[MAX_NAME];
        const slice word = slice_cut(&rest, ",");
        snprintf(name, sizeof name, "%.*s", SLICE_ARGS(word));
        assert_true(graph_find(g, name) >= 0);
        TRY(graph_add_output(g, graph_find(g, name), error));
    }
    assert_true(g->count <= TRIAL_NODES);
    return graph_finish(g, error);
}

/* Odd multiples of 1/128 within 2 of 0, times `scale`, which bf16 holds exactly. A plane repeats
 * none until it has used all, so maxima do not tie. */
static float *draw_values(int64_t n, tensor_shape shape, float scale, float mean, rng *r)
{
    enum { CHOICES = 256 };
    const int64_t count = n * shape_values(shape);
    float *values = floats_alloc(count);
    int64_t order[CHOICES];
    for (int64_t i = 0; i < count; i++) {
        const int64_t turn = i % shape_pixels(shape) % CHOICES;
        if (turn == 0)
            rng_permutation(r, order, CHOICES);
        values[i] = mean + scale * (float)(2 * order[turn] + 1 - CHOICES) / 128;
    }
    return values;
}

void draw_weights(const graph *g, rng *r, float *weights)
{
    for (const node *n = g->nodes; n < g->nodes + g->count; n++) {
        for (const parameter *p = n->params; n->op != &op_probe && p < n->params + n->param_count;
             p++) {
            float *values = weights + p->offset;
            rng_fill_uniform(r, p->fan_in ? sqrtf(3 / (float)p->fan_in) : 0.5F, values, p->size);
            for (int64_t i = 0; i < p->size; i++)
                values[i] += p->start;
        }
    }
}

pleat_status trial_create(trial_plan plan, trial *made, pleat_error *error)
{
    *made = (trial){.plan = plan, .n = plan.samples ? plan.samples : 5};
    snprintf(made->title, sizeof made->title, "inputs %s\n%s", plan.inputs, plan.layers);
    TRY(build_graph(plan, made->n, &made->graph, error));
    const graph *g = &made->graph;
    rng r = {5};
    for (int i = 0; i < g->input_count; i++)
        made->inputs[i] = draw_values(made->n, g->nodes[i].shape,
                                      plan.input_scale ? plan.input_scale : 1, plan.input_mean, &r);
    for (int i = 0; i < graph_output_count(g); i++)
        made->dy[i] = draw_values(made->n, output_node(g, i)->shape, 1, 0, &r);
    made->weights = memory_zeroed(g->arena_floats, sizeof(float));
    draw_weights(g, &r, made->weights);
    return PLEAT_OK;
}

pleat_status trial_of_example(const op *kind, const op_example *example, const char *more_input,
                              const char *more_layers, trial *made, pleat_error *error)
{
    text_buffer inputs = {0}, layers = {0};
    text_append(&inputs, "%s%s%s", example->inputs, more_input[0] ? "," : "", more_input);
    text_append(&layers, "%s tested %s from=input", kind->name, example->settings);
    int number = 1;
    for (const char *comma = example->inputs; (comma = strchr(comma, ',')); comma++)
        text_append(&layers, ",input%d", ++number);
    text_append(&layers, "\n%s", more_layers);
    const pleat_status status = trial_create(
        (trial_plan){inputs.chars, layers.chars, .input_scale = example->input_scale}, made, error);
    for (int i = 0; status == PLEAT_OK && example->is_positive && i < made->graph.input_count; i++)
        for (int64_t j = 0; j < made->n * shape_values(made->graph.nodes[i].shape); j++)
            made->inputs[i][j] = fabsf(made->inputs[i][j]);
    made->plan.inputs = made->plan.layers = NULL;
    free(inputs.chars);
    free(layers.chars);
    return status;
}

void trial_free(trial *t)
{
    for (int i = 0; i < MAX_INPUTS; i++)
        free(t->inputs[i]);
    for (int i = 0; i < MAX_OUTPUTS; i++)
        free(t->dy[i]);
    free(t->weights);
    graph_free(&t->graph);
}

/* Freezes the nodes of a range, and names the mode after the last. */
static bool freeze(const graph *g, int first, int last, const char *what, trial_mode *mode)
{
    for (int i = first; i <= last; i++)
        mode->frozen[i] = true;
    snprintf(mode->name, sizeof mode->name, "training, %s %s", what, g->nodes[last].name);
    return true;
}

bool trial_mode_at(const trial *t, int index, trial_mode *mode)
{
    const graph *g = &t->graph;
    *mode = (trial_mode){.training = index > 0};
    snprintf(mode->name, sizeof mode->name, "%s", mode->training ? "training" : "inference");
    if (index < 2)
        return true;
    index -= 2;
    for (int i = g->input_count; i < first_layer(t) && g->input_count > 1; i++)
        if (index-- == 0)
            return freeze(g, i, i, "no gradient for", mode);
    int weighted[TRIAL_NODES], count = 0;
    for (int i = first_layer(t); i < g->count; i++)
        if (g->nodes[i].param_count > 0)
            weighted[count++] = i;
    if (count > 0 && index-- == 0)
        return freeze(g, 0, first_layer(t) - 1, "no gradient up to", mode);
    if (count > 0 && index-- == 0)
        return freeze(g, first_layer(t), g->count - 1, "layers frozen up to", mode);
    return count > 2 && index == 0 &&
           freeze(g, 0, weighted[(count - 1) / 2], "no gradient up to", mode);
}

reference_setup trial_reference(const trial *t, const trial_mode *mode)
{
    double *weights = memory_zeroed(t->graph.arena_floats, sizeof(double));
    for (int64_t i = 0; i < t->graph.arena_floats; i++)
        weights[i] = t->weights[i];
    return (reference_setup){&t->graph,
                             t->n,
                             (const float *const *)t->inputs,
                             weights,
                             mode->training,
                             mode->frozen,
                             .noise = TRIAL_NOISE};
}
