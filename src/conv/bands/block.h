/* A *block* is a few layers that run back to back in inference, while a band of pixels is in cache.
 * It has some of these stages, in this order:
 *
 *   norm        a scale, a shift and a function for each channel; only right before `project`.
 *               It may read the inputs of a concat, and average windows, as DenseNet needs
 *   expand      a 1x1 layer
 *   depthwise
 *   gate        squeeze-and-excite: two dense layers on each image's means scale its channels
 *   project     a 1x1 layer, which may add a residual
 *
 * The expanded tensor never exists: a *chunk* of its channels is made a few rows at a time, in a
 * ring that the depthwise stage reads. On a large image, those rows go straight on to `project`. On
 * a small one the filters outweigh the pixels, so threads share out the chunks, and meet before
 * `project`, as they must for a gate. */
#pragma once

#include "conv/bands/pointwise.h"

typedef enum {
    STAGE_NORM,
    STAGE_EXPAND,
    STAGE_DEPTHWISE,
    STAGE_SQUEEZE,
    STAGE_EXCITE,
    STAGE_PROJECT,
    BLOCK_STAGES
} block_stage;

typedef struct {
    bool has[BLOCK_STAGES];
    conv_geometry of[BLOCK_STAGES]; /* a dense layer's is that of vectors; the norm has none */
    band_function functions[BLOCK_STAGES];
    bool averages; /* a pool after `project` has become that stage's stride, and comes before it */
} block_problem;

typedef struct {
    block_problem problem;
    cpu_team cpu;
    conv_geometry middle; /* of the depthwise stage, or else of one that would change nothing */
    panel_layer expand;   /* without that stage, its panels only mark out the chunks */
    pointwise_plan project;
    bool projects_at_once; /* a step's results, and not after all of them */
    /* A task is a strip of the rows of one image, and a part of the chunks. It goes `step` rows at
     * a time. Without a depthwise stage, each pixel counts as a row. */
    int64_t strips, parts, chunks, step;
    int64_t ring_rows, ring_pixel, middle_pixel;
    int64_t constants[BLOCK_STAGES + 1]; /* where each stage's bias and packed filters start */
    /* Offsets in the scratch, which starts with each thread's rings and its step of the middle. */
    struct {
        int64_t step, thread, middle, sums, means, hidden, gates, project, end;
    } at;
} block_plan;

typedef struct {
    pointwise_call tensors; /* with no prelude */
    const float *constants;
    const float *dense[2][2]; /* the weights and the optional bias of squeeze, and of excite */
    float *scratch;
} block_call;

bool block_takes_depthwise(const conv_geometry *g);

/* Whether two 1x1 layers are better run together than apart. */
bool block_joins_products(const cpu_team *cpu, const conv_geometry *first,
                          const conv_geometry *second);

block_plan block_plan_of(const cpu_team *cpu, const block_problem *problem);

/* Packs a convolution's filters. The caller writes its bias, or the norm's shifts and then its
 * scales, at the start of the stage's constants. */
void block_pack(const block_plan *plan, block_stage stage, const float *w, float *constants);

void block_run(const block_plan *plan, const block_call *call);

/* Of a bias, or of the norm's shifts. */
static inline int64_t block_bias_floats(const block_plan *plan, block_stage stage)
{
    return round_up(stage == STAGE_PROJECT ? plan->problem.of[stage].k : plan->middle.c, LINE);
}

static inline range panels_of_chunk(const block_plan *plan, int64_t chunk)
{
    return (range){chunk * plan->expand.panels / plan->chunks,
                   (chunk + 1) * plan->expand.panels / plan->chunks};
}
