/* Images of one size, joined along their channels. */
#include "graph/op.h"

enum { BLOCK_PIXELS = 128 };

static pleat_status infer(node *n, const tensor_shape *inputs, pleat_error *error)
{
    for (int i = 1; i < n->input_count; i++) {
        if (inputs[i].h != inputs[0].h || inputs[i].w != inputs[0].w)
            return FAIL(error, PLEAT_ERROR_ARGUMENT, "cannot join %s to %s: their sizes differ",
                        format_shape(inputs[i]).chars, format_shape(inputs[0]).chars);
        n->shape.c += inputs[i].c;
    }
    return PLEAT_OK;
}

typedef struct {
    const layer *l;
    const layer_call *call;
    int64_t pixels;
    bool backward;
} concat_job;

static void copy_block(const void *shared, int64_t item, int thread)
{
    const concat_job *job = shared;
    const layer_call *call = job->call;
    const value_type type = job->l->type;
    const range pixels = block_range(item, BLOCK_PIXELS, job->pixels);
    for (int64_t pixel = pixels.first; pixel < pixels.end; pixel++) {
        int64_t at = pixel * job->l->node->shape.c;
        for (int i = 0; i < job->l->input_count; i++) {
            const int64_t channels = job->l->inputs[i].c;
            if (!job->backward)
                values_copy(type, value_at(type, call->y, at),
                            value_at(type, call->x[i], pixel * channels), channels);
            else if (call->dx[i])
                values_copy(type, value_at(type, call->dx[i], pixel * channels),
                            value_at(type, call->dy, at), channels);
            at += channels;
        }
    }
}

static void copy(const layer *l, const layer_call *call, bool backward)
{
    const concat_job job = {l, call, call->n * shape_pixels(l->node->shape), backward};
    parallel_for(l->device.cpu.threads, ceil_div(job.pixels, BLOCK_PIXELS), copy_block, &job);
}

static void forward(const layer *l, const layer_call *call)
{
    copy(l, call, false);
}

static void backward(const layer *l, const layer_call *call)
{
    copy(l, call, true);
}

const op op_concat = {.name = "concat",
                      .settings = "",
                      .reach = REACH_PIXEL,
                      .joins = true,
                      .infer = infer,
                      .takes_bf16 = takes_any_type,
                      .forward = forward,
                      .backward = backward};
