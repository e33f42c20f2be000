#include "task/dice_loss.h"

#include <math.h>

#include "base/memory.h"

#define DICE_SMOOTHING 1e-5

enum { LEAST_PART_VOXELS = 4096 };

/* Rows start on cache lines of their own. */
int64_t dice_row_pitch(int64_t outputs)
{
    return round_up(dice_row_length(outputs), LINE);
}

/* Doubles for each part and for their total, and floats for the slopes. */
int64_t dice_scratch_floats(int64_t outputs)
{
    return (2 * (DICE_PARTS + 1) + 1) * dice_row_pitch(outputs);
}

double dice_loss_of_sums(const dice_loss *loss, const double *sums, double scale, float *slopes)
{
    const double voxels = fmax(sums[SUM_OF_VOXELS], 1);
    double value = sums[SUM_OF_ENTROPY] / voxels;
    if (slopes) {
        floats_zero(slopes, dice_row_length(loss->outputs));
        slopes[SUM_OF_ENTROPY] = (float)(scale / voxels);
    }
    if (loss->kind == PLEAT_LOSS_CROSS_ENTROPY)
        return value;
    const int64_t first = loss->outputs > 1;
    const double weight = 1 / (double)(loss->outputs - first);
    for (int64_t k = first; k < loss->outputs; k++) {
        const double *own = sums + sums_of_output(k);
        const double both = own[SUM_PREDICTED] + own[SUM_TRUE] + DICE_SMOOTHING,
                     dice = (2 * own[SUM_SHARED] + DICE_SMOOTHING) / both;
        value += weight * (1 - dice);
        if (slopes) {
            slopes[sums_of_output(k) + SUM_PREDICTED] = (float)(scale * weight * dice / both);
            slopes[sums_of_output(k) + SUM_SHARED] = (float)(-2 * scale * weight / both);
        }
    }
    return value;
}

double dice_loss_of_batch(const dice_loss *loss, const loss_call *call, double *sums, float *slopes)
{
    int64_t samples = call->n;
    comm_all_reduce(call->peers, sums, dice_row_length(loss->outputs), SUM_DOUBLES);
    comm_all_reduce(call->peers, &samples, 1, SUM_INT64);
    return (double)call->n *
           dice_loss_of_sums(loss, sums, (double)samples / (double)call->whole, slopes);
}

typedef struct {
    const dice_loss *loss;
    const loss_call *call;
    const voxel_loss_kernels *kernels;
    int64_t parts, part_voxels, pitch;
    double *part_sums, *totals; /* [n][parts][pitch] and [n][pitch] */
    float *slopes;              /* [n][pitch], or one row for all */
} sweep;

static voxel_run run_of(const sweep *s, int64_t item)
{
    const loss_call *call = s->call;
    const int64_t sample = item / s->parts;
    const range voxels = block_range(item % s->parts, s->part_voxels, call->pixels);
    const int64_t at = sample * s->loss->outputs * call->pixels + voxels.first;
    return (voxel_run){.logits = call->outputs[0] + at,
                       .classes = call->targets + sample * call->pixels + voxels.first,
                       .result = call->gradients[0] + at,
                       .count = range_size(voxels),
                       .outputs = s->loss->outputs,
                       .pitch = call->pixels,
                       .smoothing = (float)s->loss->smoothing};
}

static void sum_part(const void *job, int64_t item, int thread)
{
    const sweep *s = job;
    const voxel_run run = run_of(s, item);
    double *sums = s->part_sums + item * s->pitch;
    memset(sums, 0, (size_t)s->pitch * sizeof *sums);
    s->kernels->add_sums(&run, sums);
}

static void differentiate_part(const void *job, int64_t item, int thread)
{
    const sweep *s = job;
    const voxel_run run = run_of(s, item);
    const int64_t row = s->loss->kind == PLEAT_LOSS_BATCH_DICE ? 0 : item / s->parts;
    s->kernels->gradient(&run, s->slopes + row * s->pitch);
}

/* Parts are added in order, so the sums do not depend on the threads. */
static double weigh_parts(const sweep *s)
{
    const loss_call *call = s->call;
    const bool pools = s->loss->kind == PLEAT_LOSS_BATCH_DICE;
    const int64_t rows = pools ? 1 : call->n;
    memset(s->totals, 0, (size_t)(rows * s->pitch) * sizeof *s->totals);
    for (int64_t item = 0; item < call->n * s->parts; item++)
        for (int64_t i = 0; i < s->pitch; i++)
            s->totals[(pools ? 0 : item / s->parts) * s->pitch + i] +=
                s->part_sums[item * s->pitch + i];
    comm_all_reduce(call->strips, s->totals, rows * s->pitch, SUM_DOUBLES);
    if (pools)
        return dice_loss_of_batch(s->loss, call, s->totals, s->slopes);
    double sum = 0;
    for (int64_t i = 0; i < rows; i++)
        sum += dice_loss_of_sums(s->loss, s->totals + i * s->pitch, 1 / (double)call->whole,
                                 s->slopes + i * s->pitch);
    return sum;
}

double dice_loss_on_cpu(const dice_loss *loss, const loss_call *call)
{
    const cpu_team *cpu = &call->device->cpu;
    sweep s = {.loss = loss,
               .call = call,
               .kernels = voxel_loss_kernels_for(cpu->kernels),
               .part_voxels =
                   round_up(max64(ceil_div(call->pixels, DICE_PARTS), LEAST_PART_VOXELS), LINE),
               .pitch = dice_row_pitch(loss->outputs),
               .part_sums = (double *)call->scratch};
    s.parts = ceil_div(call->pixels, s.part_voxels);
    s.totals = s.part_sums + call->n * s.parts * s.pitch;
    s.slopes = (float *)(s.totals + max64(call->n, 1) * s.pitch);
    parallel_for_nearby(cpu->threads, call->n * s.parts, sum_part, &s);
    const double sum = weigh_parts(&s);
    parallel_for_nearby(cpu->threads, call->n * s.parts, differentiate_part, &s);
    return sum;
}
