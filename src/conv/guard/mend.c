/* Direct sums for the weights of single channels of a weight gradient. */
#include "conv/guard/internal.h"

/* Terms that are added in a row as floats. */
enum { LONGEST_RUN = 1024 };

/* The channels in doubt of one tensor, each with the other's channels of its group. */
typedef struct {
    const conv_plan *plan;
    const conv_call *call;
    int which;
    const bool *doubtful;
    side_steps steps[2];
    int64_t group_channels[2];
    float *scratch;
} mend_job;

static int64_t thread_floats(const conv_geometry *g)
{
    return round_up((2 * geometry_taps(g) + 1) * (max64(g->c, g->k) / g->groups), LINE);
}

int64_t mend_weight_gradient_scratch(const conv_plan *plan)
{
    return plan->cpu.threads * thread_floats(&plan->whole.geometry);
}

/* The sums over a run of pixels, given as a loop over the channel and the other tensor. */
static void multiply_run(const mend_job *job, const float *own, const float *other,
                         strided_loop run, float *products)
{
    const int64_t count = job->group_channels[1 - job->which],
                  step = job->steps[1 - job->which].channel;
    if (step == 1) {
        const matmul m = {.rows = 1,
                          .cols = count,
                          .inner = run,
                          .middle = ONCE,
                          .outer = ONCE,
                          .a = own,
                          .b = other,
                          .c = products};
        job->plan->cpu.kernels->matmul(&m);
        return;
    }
    for (int64_t i = 0; i < count; i++, other += step) {
        float sum = 0;
#pragma omp simd reduction(+ : sum)
        for (int64_t j = 0; j < run.count; j++)
            sum += own[j * run.a] * other[j * run.b];
        products[i] = sum;
    }
}

/* Adds one row of dy, counted through all planes and images, to the sums of one tap. */
static void add_row(const mend_job *job, int64_t channel, int64_t line, int64_t tap, double *sums,
                    float *products)
{
    const conv_geometry *g = &job->plan->whole.geometry;
    const int own = job->which, other = 1 - own;
    const range cols = axis_outputs_of_tap(&g->cols, tap % g->cols.taps);
    const int64_t image = line / g->rows.out / g->planes.out,
                  outputs[SPATIAL_AXES] = {line / g->rows.out % g->planes.out, line % g->rows.out,
                                           cols.first};
    int64_t starts[2] = {image * job->steps[X].image, image * job->steps[DY].image};
    for (int axis = AXIS_W; axis >= 0; axis--) {
        const conv_axis *a = &g->axes[axis];
        const int64_t input = axis_input(a, outputs[axis], tap % a->taps);
        if (input < 0 || input >= a->in)
            return;
        starts[X] += input * job->steps[X].along[axis];
        starts[DY] += outputs[axis] * job->steps[DY].along[axis];
        tap /= a->taps;
    }
    const int64_t count = job->group_channels[other],
                  along[2] = {g->cols.stride * job->steps[X].along[AXIS_W],
                              job->steps[DY].along[AXIS_W]};
    starts[own] += channel * job->steps[own].channel;
    starts[other] += channel / job->group_channels[own] * count * job->steps[other].channel;
    const float *const tensors[2] = {job->call->x, job->call->dy};
    for (int64_t done = 0; done < range_size(cols); done += LONGEST_RUN) {
        multiply_run(
            job, tensors[own] + starts[own] + done * along[own],
            tensors[other] + starts[other] + done * along[other],
            (strided_loop){min64(LONGEST_RUN, range_size(cols) - done), along[own], along[other]},
            products);
#pragma omp simd
        for (int64_t i = 0; i < count; i++)
            sums[i] += products[i];
    }
}

static void redo_channel(const void *shared, int64_t channel, int thread)
{
    const mend_job *job = shared;
    const conv_geometry *g = &job->plan->whole.geometry;
    if (!job->doubtful[channel])
        return;
    const int64_t taps = geometry_taps(g), count = job->group_channels[1 - job->which],
                  sources = g->c / g->groups;
    double *sums = (double *)(job->scratch + thread * thread_floats(g));
    memset(sums, 0, (size_t)(taps * count) * sizeof *sums);
    for (int64_t line = 0; line < job->call->n * g->planes.out * g->rows.out; line++)
        for (int64_t tap = 0; tap < taps; tap++)
            add_row(job, channel, line, tap, sums + tap * count, (float *)(sums + taps * count));
    for (int64_t i = 0; i < count; i++) {
        const int64_t k = job->which == DY ? channel : channel / sources * count + i,
                      c = job->which == DY ? i : channel % sources;
        for (int64_t tap = 0; tap < taps; tap++)
            job->call->dw[(k * sources + c) * taps + tap] = (float)sums[tap * count + i];
    }
}

void mend_weight_gradient(const conv_plan *plan, const conv_call *call, float *findings,
                          float *scratch)
{
    const conv_geometry *g = &plan->whole.geometry;
    const tensor_layout layout = plan->whole.layout;
    for (int which = 0; which < 2; which++) {
        const mend_job job = {plan,
                              call,
                              which,
                              doubtful_channels(plan, findings, which),
                              {steps_of_side(x_side(g), layout), steps_of_side(y_side(g), layout)},
                              {g->c / g->groups, g->k / g->groups},
                              scratch};
        parallel_for(plan->cpu.threads, which == X ? g->c : g->k, redo_channel, &job);
    }
}
