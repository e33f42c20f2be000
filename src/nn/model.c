#include "nn/model.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/memory.h"
#include "base/random.h"
#include "nn/builtin.h"

static pleat_status fill_model(pleat_model *model, pleat_error *error)
{
    const image_shape input = model->graph.nodes[0].shape, output = graph_output(&model->graph);
    preprocessing *p = &model->preprocessing;
    model->weights = memory_zeroed(model->graph.arena_floats, sizeof(float));
    p->mean = memory_zeroed(input.c, sizeof(float));
    p->deviation = floats_alloc(input.c);
    if (!model->weights || !p->mean || !p->deviation)
        return FAIL_MEMORY(error, float_bytes(model->graph.arena_floats), "the model");
    for (int64_t c = 0; c < input.c; c++)
        p->deviation[c] = 1;
    model->recipe = general_recipe();
    model->info = (pleat_model_info){.input = {input.c, input.h, input.w},
                                     .output = {output.c, output.h, output.w},
                                     .parameters = model->graph.parameters};
    return PLEAT_OK;
}

pleat_status model_create(graph *g, pleat_model **model, pleat_error *error)
{
    pleat_model *made = calloc(1, sizeof *made);
    if (!made) {
        graph_free(g);
        return FAIL_MEMORY(error, sizeof *made, "the model");
    }
    made->graph = *g;
    *g = (graph){0};
    const pleat_status status = fill_model(made, error);
    if (status == PLEAT_OK)
        *model = made;
    else
        model_destroy(made);
    return status;
}

pleat_status model_parse(slice description, const data_outline *data, pleat_model **model,
                         pleat_error *error)
{
    graph g;
    TRY(description_parse(description, data, &g, error));
    return model_create(&g, model, error);
}

void model_destroy(pleat_model *model)
{
    if (!model)
        return;
    graph_free(&model->graph);
    names_free(&model->classes);
    free(model->weights);
    free(model->preprocessing.mean);
    free(model->preprocessing.deviation);
    free(model);
}

/* Uniform, with a variance of 1 / fan_in (LeCun et al., 1998). */
void model_randomize(pleat_model *model, uint64_t seed)
{
    for (int i = 0; i < model->graph.count; i++) {
        const node *n = &model->graph.nodes[i];
        rng r = rng_stream(seed, RNG_WEIGHTS, (uint64_t)i);
        for (const parameter *p = n->params; p < n->params + n->param_count; p++) {
            for (int64_t j = 0; p->fan_in == 0 && j < p->size; j++)
                model->weights[p->offset + j] = p->start;
            if (p->fan_in > 0)
                rng_fill_uniform(&r, sqrtf(3 / (float)p->fan_in), model->weights + p->offset,
                                 p->size);
        }
    }
}

pleat_status model_set_classes(pleat_model *model, const name_list *names, pleat_error *error)
{
    const image_shape output = graph_output(&model->graph);
    const bool classifies = output.h * output.w == 1;
    if (names->count > 0 && !classifies)
        return FAIL(
            error, PLEAT_ERROR_DATA,
            "the network ends in a feature map of %s, not in classes; add 'dense outputs=classes'",
            format_shape(output).chars);
    if (names->count > image_size(output))
        return FAIL(error, PLEAT_ERROR_DATA,
                    "there are %" PRId64 " classes, but the network has only %" PRId64 " outputs",
                    names->count, image_size(output));
    names_free(&model->classes);
    for (int64_t i = 0; classifies && i < output.c; i++) {
        char number[32];
        snprintf(number, sizeof number, "%s%" PRId64, names->count > 0 ? "unused-" : "", i);
        TRY(names_add(&model->classes, i < names->count ? names->items[i] : number, error));
    }
    model->info.classes = model->classes.count;
    model->info.class_names = (const char *const *)model->classes.items;
    return PLEAT_OK;
}
