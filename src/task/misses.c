#include "task/misses.h"

#include <math.h>

enum {
    BLOCK = 1024, /* of terms that are added in floats */
    LEAST_PART = 16 * BLOCK,
    MOST_PARTS = 64
};

typedef struct {
    miss_kind kind;
    const loss_call *call;
    int64_t count, part_values;
    float scale;
    double *sums; /* of each part */
} sweep;

static float take_squares(const float *outputs, const float *targets, float scale, float *gradients,
                          range values)
{
    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int64_t i = values.first; i < values.end; i++) {
        const float miss = outputs[i] - targets[i];
        sum += miss * miss;
        gradients[i] = 2 * scale * miss;
    }
    return sum;
}

static float take_sizes(const float *outputs, const float *targets, float scale, float *gradients,
                        range values)
{
    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int64_t i = values.first; i < values.end; i++) {
        const float miss = outputs[i] - targets[i];
        sum += fabsf(miss);
        gradients[i] = copysignf(miss == 0 ? 0 : scale, miss);
    }
    return sum;
}

static void take_part(const void *job, int64_t part, int thread)
{
    const sweep *s = job;
    const range own = block_range(part, s->part_values, s->count);
    double sum = 0;
    for (int64_t first = own.first; first < own.end; first += BLOCK)
        sum += (s->kind == SQUARED_MISSES ? take_squares : take_sizes)(
            s->call->outputs[0], s->call->targets, s->scale, s->call->gradients[0],
            (range){first, min64(first + BLOCK, own.end)});
    s->sums[part] = sum;
}

double miss_loss_on_cpu(miss_kind kind, tensor_shape target, const loss_call *call)
{
    const double values = (double)shape_values(target);
    double sums[MOST_PARTS] = {0}, sum = 0;
    sweep s = {kind, call, call->n * target.c * call->pixels,
               .scale = (float)(1 / (values * (double)call->whole)), .sums = sums};
    s.part_values = round_up(max64(ceil_div(s.count, MOST_PARTS), LEAST_PART), BLOCK);
    parallel_for_nearby(call->device->cpu.threads, ceil_div(s.count, s.part_values), take_part, &s);
    for (int part = 0; part < MOST_PARTS; part++)
        sum += sums[part];
    comm_all_reduce(call->strips, &sum, 1, SUM_DOUBLES);
    return sum / values;
}

double mean_miss(miss_kind kind, const bound_task *t, const float *output, const float *target)
{
    const int64_t channels = t->target.c, pixels = shape_pixels(t->target);
    const bool channels_last = t->model->graph.output_ends[0].channels_last;
    double sum = 0;
    for (int64_t c = 0; c < channels; c++) {
        for (int64_t pixel = 0; pixel < pixels; pixel++) {
            const int64_t at = c * pixels + pixel;
            const double miss = output[channels_last ? pixel * channels + c : at] - target[at];
            sum += kind == SQUARED_MISSES ? miss * miss : fabs(miss);
        }
    }
    return sum / (double)(channels * pixels);
}

double squared_loss_on_cpu(const void *user, const loss_call *call)
{
    return miss_loss_on_cpu(SQUARED_MISSES, ((const bound_task *)user)->target, call);
}

loss_levels levels_of_standard_targets(const bound_task *t)
{
    return (loss_levels){.even = 1};
}
