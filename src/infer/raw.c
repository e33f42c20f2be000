#include "infer/raw.h"

#include <inttypes.h>

#include "base/memory.h"

static bool holds_samples(const pleat_tensor *t, const pleat_model_end *end)
{
    const int64_t first = end->has_batch;
    if (t->rank < first || t->rank > PLEAT_MAX_RANK || (first && t->shape[0] < 1) ||
        (t->rank == 1 && end->rank > 1 && first))
        return false;
    return end_takes_sample(end, t->shape + first, t->rank - first);
}

static pleat_status count_samples(const pleat_model_info *info, const pleat_tensor *inputs,
                                  int64_t *count, pleat_error *error)
{
    for (int64_t i = 0; i < info->input_count; i++) {
        const pleat_tensor *t = &inputs[i];
        const pleat_model_end *end = &info->inputs[i];
        const sizes_text given = format_sizes(t->shape, (int)clamp64(t->rank, 0, PLEAT_MAX_RANK));
        if (!holds_samples(t, end) && info->input_count == 1)
            return FAIL(error, PLEAT_ERROR_DATA, "the tensor is %s, but the model takes %s",
                        given.chars, format_end(end).chars);
        if (!holds_samples(t, end))
            return FAIL(error, PLEAT_ERROR_DATA,
                        "the tensor for input '%s' is %s, but the model takes %s", end->name,
                        given.chars, format_end(end).chars);
        const int64_t samples = end->has_batch ? t->shape[0] : 1;
        if (i > 0 && samples != *count)
            return FAIL(error, PLEAT_ERROR_DATA,
                        "input '%s' has a batch of %" PRId64 ", but '%s' has one of %" PRId64,
                        end->name, samples, info->inputs[0].name, *count);
        *count = samples;
    }
    for (int64_t i = 0; i < info->output_count; i++)
        if (!info->outputs[i].has_batch && *count > 1)
            return FAIL(error, PLEAT_ERROR_DATA,
                        "output '%s' has no batch, so the model takes one sample, not %" PRId64,
                        info->outputs[i].name, *count);
    return PLEAT_OK;
}

/* This rank's share of a batch. */
typedef struct {
    const pleat_predictor *p;
    const float *inputs[MAX_INPUTS];
} raw_share;

/* For a model whose file scales the pixels of its one input in the graph. */
static void read_scaled(const void *user, int input, int64_t sample, float *to)
{
    const raw_share *share = user;
    const pleat_predictor *p = share->p;
    const sample_source source = {.shape = p->input, .preprocessing = &p->raw_scaling};
    sample_finish(p->context->cpu.kernels, &source, sample, 0,
                  share->inputs[0] + sample * shape_values(p->input), PLEAT_PIXEL_F32, p->input.c,
                  to);
}

/* A lone rank reads and writes the caller's arrays. Several meet in the predictor's. Inputs that
 * `are_prepared` are in NCDHW, and need no scaling. */
static pleat_status run_batch(pleat_predictor *p, const pleat_tensor *inputs, bool are_prepared,
                              float *const *outputs, float *embeddings, range samples,
                              pleat_error *error)
{
    const pleat_model_info *info = &p->model->info;
    const comm *sharers = &p->engine.grid.data;
    const int64_t count = range_size(samples);
    const range own = share_range(sharers->rank, sharers->size, count);
    raw_share share = {p, {NULL}};
    float *targets[MAX_OUTPUTS] = {NULL};
    step_work work = {
        .samples = {.count = count,
                    .inputs = p->raw_scaling.mean && !are_prepared ? NULL : share.inputs,
                    .read_input = read_scaled,
                    .user = &share}};
    for (int64_t i = 0; i < info->input_count; i++) {
        share.inputs[i] = inputs[i].values + (samples.first + own.first) * info->inputs[i].values;
        work.samples.channels_last |= info->inputs[i].channels_last && !are_prepared ? INPUT(i) : 0;
    }
    for (int64_t i = 0; i < info->output_count; i++) {
        const int64_t size = info->outputs[i].values;
        if (predictor_keeps_outputs(p))
            targets[i] = p->outputs[i] + own.first * size;
        else if (outputs[i])
            targets[i] = outputs[i] + samples.first * size;
        work.outputs_channels_last |= (unsigned)info->outputs[i].channels_last << i;
    }
    TRY(predictor_step(p, work, targets, own,
                       embeddings ? embeddings + samples.first * p->embedding.size : NULL, error));
    for (int i = 0; i < info->output_count && predictor_keeps_outputs(p); i++) {
        const int64_t size = info->outputs[i].values;
        predictor_gather(p, i, own, count);
        if (outputs[i])
            floats_copy(outputs[i] + samples.first * size, p->outputs[i], count * size);
    }
    return PLEAT_OK;
}

pleat_status predictor_run_raw(pleat_predictor *p, const pleat_tensor *inputs,
                               float *const *outputs, float *embeddings, pleat_error *error)
{
    const comm *world = &p->context->world;
    int64_t count = 0;
    TRY(comm_agree(world, count_samples(&p->model->info, inputs, &count, error), error));
    TRY(check_same_samples(world, count, error));
    for (int64_t index = 0; index < ceil_div(count, p->batch); index++) {
        TRY(comm_agree(world, check_not_stopped(error), error));
        TRY(run_batch(p, inputs, false, outputs, embeddings, block_range(index, p->batch, count),
                      error));
    }
    return PLEAT_OK;
}

pleat_status predictor_run_frame(pleat_predictor *p, const pleat_frame *frame, float *logits,
                                 float *embedding, pleat_error *error)
{
    pthread_mutex_lock(&p->frame_lock);
    pleat_status status = comm_agree(
        &p->context->world,
        frame_render(p->context->cpu.kernels, p->model, frame, &p->frames, error), error);
    if (status == PLEAT_OK)
        status = run_batch(p, (pleat_tensor[MAX_INPUTS]){{.values = p->frames.sample.memory}}, true,
                           (float *[MAX_OUTPUTS]){logits}, embedding, (range){0, 1}, error);
    pthread_mutex_unlock(&p->frame_lock);
    return status;
}
