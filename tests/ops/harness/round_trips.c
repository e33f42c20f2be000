#include "round_trips.h"

#include "onnx_support.h"
#include "trial.h"

/* Every input of the layer is the model's one. NULL if they differ. */
static pleat_model *model_of(const op *kind, const op_example *example)
{
    int axes;
    slice rest = slice_of(example->inputs);
    const tensor_shape shape = shape_from_text(slice_cut(&rest, ","), &axes);
    const node input = {.shape = shape, .spatial_axes = axes > 0 ? axes : 2};
    int64_t sizes[1 + SPATIAL_AXES];
    text_buffer text = {0};
    text_append(&text, "pleat-model %d\ninput %s\n%s tested %s", DESCRIPTION_VERSION,
                format_sizes(sizes, node_sizes(&input, false, sizes)).chars, kind->name,
                example->settings);
    text_append(&text, "%s", rest.start ? " from=input" : "");
    bool fits = true;
    while (rest.start && fits) {
        fits = same_shape(shape_from_text(slice_cut(&rest, ","), &axes), shape);
        text_append(&text, ",input");
    }
    pleat_model *model = NULL;
    if (fits) {
        ASSERT_OK(pleat_model_parse(plain_context(), text.chars, NULL, &model, &last_error));
        draw_weights(&model->graph, &(rng){9}, model->weights);
    }
    free(text.chars);
    return model;
}

static void check_description(const graph *g)
{
    text_buffer text = {0};
    graph back;
    description_format(g, &text);
    ASSERT_OK(description_parse(slice_of(text.chars), &(data_outline){0}, &back, &last_error));
    const node *n = output_node(g, 0), *same = output_node(&back, 0);
    if (back.count != g->count || same->op != n->op || same->input_count != n->input_count ||
        memcmp(same->settings, n->settings, sizeof n->settings) != 0)
        fail_msg("this description gives another graph than it was written from:\n%s", text.chars);
    graph_free(&back);
    free(text.chars);
}

static reference_pass inference_of(const pleat_model *model, const float *sample)
{
    double *weights = memory_zeroed(model->graph.arena_floats, sizeof(double));
    for (int64_t i = 0; i < model->graph.arena_floats; i++)
        weights[i] = model->weights[i];
    const reference_pass pass =
        reference_forward(&(reference_setup){&model->graph, 1, &sample, .weights = weights});
    free(weights);
    return pass;
}

/* ONNX holds real settings as floats. */
static void check_same_result(const pleat_model *model, const pleat_model *back,
                              const op_example *example)
{
    float *sample = random_floats(shape_values(model->graph.nodes[0].shape), &(rng){10});
    for (int64_t i = 0; example->is_positive && i < shape_values(model->graph.nodes[0].shape); i++)
        sample[i] = fabsf(sample[i]);
    reference_pass before = inference_of(model, sample), after = inference_of(back, sample);
    const fp64_tensor expected = before.results[before.count - 1],
                      actual = after.results[after.count - 1];
    assert_true(same_shape(actual.shape, expected.shape));
    for (int64_t i = 0; i < tensor_count(expected); i++)
        ASSERT_NEAR(actual.values[i], expected.values[i], 0x1p-24 * (1 + fabs(expected.values[i])));
    reference_free(&before);
    reference_free(&after);
    free(sample);
}

static void check_onnx(const pleat_model *model, const op_example *example)
{
    pleat_model *back;
    ASSERT_OK(pleat_model_export_onnx(plain_context(), model, "op.onnx", NULL, &last_error));
    ASSERT_OK(pleat_model_open(plain_context(), "op.onnx", NULL, &back, &last_error));
    char *written = strdup(layers_of(model));
    if ((strcmp(layers_of(back), written) != 0) != example->onnx_respells)
        fail_msg("'%s' comes back from ONNX as '%s', which .onnx_respells does not say", written,
                 layers_of(back));
    assert_int_equal(back->graph.arena_floats, model->graph.arena_floats);
    assert_memory_equal(back->weights, model->weights,
                        (size_t)float_bytes(model->graph.arena_floats));
    check_same_result(model, back, example);
    free(written);
    pleat_model_destroy(back);
}

bool check_round_trips(const op *kind, const op_example *example)
{
    pleat_model *model = model_of(kind, example);
    if (!model)
        return false;
    check_description(&model->graph);
    if (kind->onnx)
        check_onnx(model, example);
    else
        ASSERT_FAILS(pleat_model_export_onnx(plain_context(), model, "op.onnx", NULL, &last_error),
                     PLEAT_ERROR_UNSUPPORTED, kind->name);
    pleat_model_destroy(model);
    return true;
}
