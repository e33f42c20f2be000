/* One slice of the hidden channels of mlp.c: its sizes, and where its arrays lie. */
#pragma once

#include "conv/bands/panels.h"
#include "ops/joined/joined.h"

/* Floats, in both layers' weights for a slice, and in a band's rows of x, h and y. */
enum { SLICE_FLOATS = 52 * 1024, SLICE_STEP = 64 };
enum { BAND_FLOATS = 48 * 1024, SHORTEST_BAND = 96, LONGEST_BAND = 192, BAND_STEP = 24 };

typedef struct {
    const layer *l;
    const layer_call *call;
    const kernel_table *kernels;
    joined_function function;
    int64_t pixels, inputs, outputs;
    int64_t all_hidden, first_hidden, hidden; /* the last two: of the slice */
    int64_t band;
    int64_t
        pitch; /* of hidden rows in scratch: an odd number of lines, so that they share no sets */
    /* To the hidden values, and from them. Backward starts at the outputs. */
    panel_layer widen, narrow;
    float *bands, *sums;
} mlp_job;

static inline int64_t hidden_channels(const layer *l)
{
    return joined_in(l->node)->stages[JOINED_FIRST]->shape.c;
}

static inline int64_t slice_width(const layer *l)
{
    const int64_t most = SLICE_FLOATS / (l->inputs[0].c + l->node->shape.c);
    return hidden_channels(l) <= most ? hidden_channels(l)
                                      : max64(most / SLICE_STEP, 1) * SLICE_STEP;
}

static inline mlp_job job_of(const layer *l, const layer_call *call, int64_t first_hidden,
                             bool backward)
{
    const cpu_team *cpu = &l->device.cpu;
    const int64_t inputs = l->inputs[0].c, outputs = l->node->shape.c,
                  hidden = min64(slice_width(l), hidden_channels(l) - first_hidden),
                  band = BAND_FLOATS / (inputs + slice_width(l) + outputs) / BAND_STEP * BAND_STEP;
    return (mlp_job){.l = l,
                     .call = call,
                     .kernels = cpu->kernels,
                     .function = joined_in(l->node)->functions[0],
                     .pixels = (call ? call->n : l->batch) * shape_pixels(l->node->shape),
                     .inputs = inputs,
                     .outputs = outputs,
                     .all_hidden = hidden_channels(l),
                     .first_hidden = first_hidden,
                     .hidden = hidden,
                     .band = min64(clamp64(band, SHORTEST_BAND, LONGEST_BAND),
                                   l->batch * shape_pixels(l->node->shape)),
                     .pitch = (ceil_div(hidden, LINE) | 1) * LINE,
                     .widen = panel_layer_of(cpu, backward ? outputs : inputs, hidden, 1),
                     .narrow = panel_layer_of(cpu, hidden, backward ? inputs : outputs, 1)};
}

/* What is saved is [slice][pixel][channel]. */
static inline float *h_of(const mlp_job *job, int64_t pixel)
{
    return job->call->saved + job->first_hidden * job->pixels + pixel * job->hidden;
}

static inline int64_t packed_floats(const mlp_job *job)
{
    return panel_layer_floats(&job->widen) + panel_layer_floats(&job->narrow);
}

static inline int64_t band_floats(const mlp_job *job)
{
    return job->band * job->pitch;
}

/* A part's sums: rows of W1's transpose, of W2 and of b1, each as long as `pitch`, and then b2. */
static inline int64_t b2_row(const mlp_job *job)
{
    return job->inputs + job->outputs + 1;
}

static inline int64_t sum_floats(const mlp_job *job)
{
    return b2_row(job) * job->pitch + round_up(job->outputs, LINE);
}

/* From the slice's first channel on. */
static inline float *sliced(const mlp_job *job, float *const *arrays, joined_stage stage, int role)
{
    float *array = joined_array(job->l, arrays, stage, role);
    const int64_t step = stage == JOINED_FIRST ? (role == WEIGHT ? job->inputs : 1)
                                               : stage == JOINED_SECOND && role == WEIGHT;
    return array ? array + job->first_hidden * step : NULL;
}

static inline float *parameter_in(const mlp_job *job, joined_stage stage, int role)
{
    return sliced(job, job->call->params, stage, role);
}

static inline float *gradient_in(const mlp_job *job, joined_stage stage, int role)
{
    return sliced(job, job->call->grads, stage, role);
}

static inline float scale_of(const mlp_job *job, int64_t output)
{
    const float *scales = parameter_in(job, JOINED_SCALE, WEIGHT);
    return scales ? scales[output] : 1;
}

/* Gives both layers their place at the start of the scratch. */
static inline void lay_out(mlp_job *job)
{
    job->widen.filters = job->call->scratch;
    job->narrow.filters = job->widen.filters + panel_layer_floats(&job->widen);
    job->bands = job->call->scratch + packed_floats(job);
}
