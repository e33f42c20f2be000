/* Direct convolution for so few outputs that the filters outweigh all else. It unrolls the windows
 * of x as U[output][channel][tap], which is the order of a filter. So w and dw are read and written
 * once, where they are, as plain matrices. A task is some *chunks* of the channels of x. */
#include "base/memory.h"
#include "conv/algorithm.h"
#include "conv/cost.h"
#include "conv/sums.h"

enum { MOST_OUTPUTS = 256, MOST_TAPS = 128, LEAST_WEIGHTS = 1 << 17, NOWHERE = -1 };

typedef struct {
    int64_t outputs, taps, features; /* features: of a filter */
    int64_t chunk, chunks, shares;   /* chunk: channels */
    int64_t row;                     /* stride of U */
    int64_t y_floats;
} unrolled_sizes;

static unrolled_sizes sizes_of(const conv_plan *plan, int64_t n)
{
    enum { CHUNK_FEATURES = 1024, CHUNK_FLOATS = 48 * KIB };
    const conv_geometry *g = &plan->task.geometry;
    unrolled_sizes s = {.outputs = n * side_pixels(y_side(g)), .taps = geometry_taps(g)};
    s.features = g->c * s.taps;
    const int64_t wanted = min64(CHUNK_FEATURES, CHUNK_FLOATS / geometry_outputs(g)) / s.taps;
    s.chunk = max64(min64(wanted, g->c / 2 / plan->cpu.workers) / LINE, 1) * LINE;
    s.chunks = ceil_div(g->c, s.chunk);
    /* In the forward pass, each share has partial sums of its own. */
    s.shares = min64(s.chunks, (int64_t)2 * plan->cpu.workers);
    s.row = odd_lines(s.chunk * s.taps);
    s.y_floats = round_up(s.outputs * g->k, LINE);
    return s;
}

typedef struct {
    const conv_plan *plan;
    const conv_call *call;
    unrolled_sizes s;
    int64_t *places;      /* [output][tap]: in x, for channel 0; NOWHERE in the padding */
    int32_t *row_offsets; /* of U */
    float *threads;       /* each one's U */
    float *y;             /* dy as [output][k], or each share's y as [k][output] */
} unrolled_job;

static void list_places(const unrolled_job *job)
{
    const conv_geometry *g = &job->plan->task.geometry;
    const side_steps steps = steps_of_side(x_side(g), job->plan->task.layout);
    for (int64_t output = 0; output < job->s.outputs; output++) {
        int64_t *places = job->places + output * job->s.taps, count = 1, rest = output;
        places[0] = output / side_pixels(y_side(g)) * steps.image;
        for (int axis = AXIS_W; axis >= AXIS_D; axis--) {
            const conv_axis *a = &g->axes[axis];
            for (int64_t tap = a->taps - 1; tap >= 0; tap--) {
                const int64_t input = axis_input(a, rest % a->out, tap);
                for (int64_t i = 0; i < count; i++)
                    places[tap * count + i] = input < 0 || input >= a->in || places[i] == NOWHERE
                                                  ? NOWHERE
                                                  : places[i] + input * steps.along[axis];
            }
            count *= a->taps;
            rest /= a->out;
        }
        job->row_offsets[output] = (int32_t)(output * job->s.row);
    }
}

/* Fills U from some channels of x, or adds it to those of dx. */
static void move_windows(const unrolled_job *job, range channels, float *unrolled)
{
    const conv_task *task = &job->plan->task;
    const int64_t taps = job->s.taps, count = range_size(channels),
                  step = steps_of_side(x_side(&task->geometry), task->layout).channel;
    const bool back = is_grad_input(task);
    float *x = (back ? job->call->dx : (float *)job->call->x) + channels.first * step;
    if (!back)
        floats_zero(unrolled, job->s.outputs * job->s.row);
    for (int64_t output = 0; output < job->s.outputs; output++, unrolled += job->s.row) {
        for (int64_t tap = 0; tap < taps; tap++) {
            const int64_t place = job->places[output * taps + tap];
            if (place == NOWHERE)
                continue;
            float *pixel = x + place, *feature = unrolled + tap;
            if (back)
                for (int64_t c = 0; c < count; c++)
                    pixel[c * step] += feature[c * taps];
            else
                for (int64_t c = 0; c < count; c++)
                    feature[c * taps] = pixel[c * step];
        }
    }
}

/* Sets some channels of dx to the bias, or else rectifies them. */
static void visit_dx(const unrolled_job *job, range channels, bool starts)
{
    const tensor_side side = x_side(&job->plan->task.geometry);
    const side_steps steps = steps_of_side(side, job->plan->task.layout);
    const float *bias = job->call->bias;
    for (int64_t image = 0; image < job->call->n; image++) {
        for (int64_t pixel = 0; pixel < side_pixels(side); pixel++) {
            float *dx = job->call->dx + image * steps.image + pixel * steps.along[AXIS_W];
            for (int64_t c = channels.first; c < channels.end; c++) {
                float *value = dx + c * steps.channel;
                if (starts)
                    *value = bias ? bias[c] : 0;
                else if (*value < 0)
                    *value = 0;
            }
        }
    }
}

/* The filters of a chunk lie a power of two apart, so L1 holds only a few of them. But the sums of
 * those few are added in a row, and too many such would gather rounding errors. */
static int64_t filters_together(const conv_plan *plan, int64_t outputs)
{
    return max64(outputs <= plan->cpu.kernels->tile_rows ? 8 : 32,
                 ceil_div(plan->task.geometry.k, LONGEST_GUARDED_SUM / 2));
}

static void find_input_gradient(const unrolled_job *job, range channels, float *unrolled)
{
    const unrolled_sizes *s = &job->s;
    const int64_t k = job->plan->task.geometry.k,
                  together = filters_together(job->plan, s->outputs);
    for (int64_t first = 0; first < k; first += together) {
        const matmul m = {.rows = s->outputs,
                          .cols = range_size(channels) * s->taps,
                          .inner = {min64(together, k - first), 1, s->features},
                          .middle = ONCE,
                          .outer = ONCE,
                          .a = job->y + first,
                          .b = job->call->packed + first * s->features + channels.first * s->taps,
                          .c = unrolled,
                          .a_row = k,
                          .c_row = s->row,
                          .b_ahead = together * s->features,
                          .accumulate = first > 0};
        job->plan->cpu.kernels->matmul(&m);
    }
    visit_dx(job, channels, true);
    move_windows(job, channels, unrolled);
    if (job->plan->task.relu)
        visit_dx(job, channels, false);
}

static void multiply_filters(const unrolled_job *job, range channels, const float *unrolled,
                             float *y, bool accumulate)
{
    const unrolled_sizes *s = &job->s;
    const dot_products d = {.rows = job->plan->task.geometry.k,
                            .cols = s->outputs,
                            .length = range_size(channels) * s->taps,
                            .runs = ONCE,
                            .a = job->call->packed + channels.first * s->taps,
                            .b = unrolled,
                            .c = y,
                            .a_row = s->features,
                            .c_row = s->outputs,
                            .b_offsets = job->row_offsets,
                            .accumulate = accumulate};
    job->plan->cpu.kernels->dot_products(&d);
}

static void find_weight_gradient(const unrolled_job *job, range channels, const float *unrolled)
{
    const unrolled_sizes *s = &job->s;
    const int64_t k = job->plan->task.geometry.k;
    const matmul m = {.rows = k,
                      .cols = range_size(channels) * s->taps,
                      .inner = {s->outputs, k, s->row},
                      .middle = ONCE,
                      .outer = ONCE,
                      .a = job->y,
                      .b = unrolled,
                      .c = job->call->dw + channels.first * s->taps,
                      .a_row = 1,
                      .c_row = s->features,
                      .c_ahead = 4 * job->plan->cpu.kernels->panel,
                      .across = true,
                      .stream = worth_streaming(VALUES_FP32, job->call->dw, k, s->features)};
    job->plan->cpu.kernels->matmul(&m);
}

static void run_share(const void *shared, int64_t share, int thread)
{
    const unrolled_job *job = shared;
    const unrolled_sizes *s = &job->s;
    const conv_task *task = &job->plan->task;
    float *unrolled = job->threads + thread * s->outputs * s->row;
    const range chunks = share_range(share, s->shares, s->chunks);
    for (int64_t chunk = chunks.first; chunk < chunks.end; chunk++) {
        const range channels = block_range(chunk, s->chunk, task->geometry.c);
        if (!is_grad_input(task))
            move_windows(job, channels, unrolled);
        if (task->pass == PLEAT_FORWARD)
            multiply_filters(job, channels, unrolled, job->y + share * s->y_floats,
                             chunk > chunks.first);
        else if (is_grad_input(task))
            find_input_gradient(job, channels, unrolled);
        else
            find_weight_gradient(job, channels, unrolled);
        parallel_poll();
    }
}

/* Copies dy to the job's, or finishes y from there. */
static void move_output(const void *shared, int64_t output, int thread)
{
    const unrolled_job *job = shared;
    const conv_task *task = &job->plan->task;
    const tensor_side side = y_side(&task->geometry);
    const side_steps steps = steps_of_side(side, task->layout);
    const int64_t first =
        output / side_pixels(side) * steps.image + output % side_pixels(side) * steps.along[AXIS_W];
    const float *bias = job->call->bias;
    if (task->pass != PLEAT_FORWARD) {
        for (int64_t k = 0; k < side.channels; k++)
            job->y[output * side.channels + k] = job->call->dy[first + k * steps.channel];
        return;
    }
    for (int64_t k = 0; k < side.channels; k++) {
        const float sum = job->y[k * job->s.outputs + output] + (bias ? bias[k] : 0);
        job->call->y[first + k * steps.channel] = task->relu && sum < 0 ? 0 : sum;
    }
}

static int64_t table_floats(const unrolled_sizes *s)
{
    return round_up(s->outputs * (2 * s->taps + 1), LINE);
}

static void unrolled_run(const conv_plan *plan, const conv_call *call, float *scratch)
{
    unrolled_job job = {plan, call, sizes_of(plan, call->n), .places = (int64_t *)scratch};
    const unrolled_sizes *s = &job.s;
    job.row_offsets = (int32_t *)(job.places + s->outputs * s->taps);
    job.threads = scratch + table_floats(s);
    job.y = job.threads + plan->cpu.threads * s->outputs * s->row;
    list_places(&job);
    if (plan->task.pass != PLEAT_FORWARD)
        parallel_for(1, s->outputs, move_output, &job);
    parallel_for(plan->cpu.threads, s->shares, run_share, &job);
    if (plan->task.pass != PLEAT_FORWARD)
        return;
    if (s->shares > 1)
        sum_arrays(&plan->cpu, job.y + s->y_floats, s->shares - 1, s->y_floats, job.y,
                   s->outputs * plan->task.geometry.k, true);
    parallel_for(1, s->outputs, move_output, &job);
}

static double unrolled_cycles(const conv_plan *plan, const unrolled_sizes *s)
{
    const cpu_team *cpu = &plan->cpu;
    const conv_geometry *g = &plan->task.geometry;
    const int64_t length = s->chunk * s->taps, together = filters_together(plan, s->outputs);
    const double outputs = (double)s->outputs, weights = (double)geometry_w_size(g),
                 k = (double)g->k;
    const double product =
        plan->task.pass == PLEAT_FORWARD ? cost_dot_products(cpu, g->k, s->outputs, length)
        : is_grad_input(&plan->task)
            ? k / (double)together * cost_matmul(cpu, outputs, length, (double)together, 0)
            : cost_matmul(cpu, k, length, outputs, 0);
    const double moved = outputs * (double)s->features +
                         (is_grad_input(&plan->task) ? (double)(g->n * geometry_x_size(g)) : 0);
    const double work = product * (double)g->c / (double)s->chunk +
                        price(cpu, PRICE_SCALAR) * moved +
                        cost_traffic(cpu, PRICE_SWEPT, weights, filter_set(weights));
    return cost_shared(cpu, work, s->shares) + price(cpu, PRICE_SCALAR) * outputs * k;
}

static conv_needs unrolled_needs(const conv_plan *plan)
{
    const unrolled_sizes s = sizes_of(plan, plan->task.geometry.n);
    return (conv_needs){.scratch_floats =
                            table_floats(&s) + plan->cpu.threads * s.outputs * s.row +
                            (plan->task.pass == PLEAT_FORWARD ? s.shares : 1) * s.y_floats,
                        .cycles = unrolled_cycles(plan, &s),
                        .skips_padding = is_grad_input(&plan->task)};
}

static const char *unrolled_declines(const conv_task *task)
{
    const conv_geometry *g = &task->geometry;
    if (task->type != VALUES_FP32 || task->layout == LAYOUT_LANES)
        return "it needs tensors of floats in NHWC or NCHW";
    if (g->groups > 1 || g->c % LINE != 0 || geometry_taps(g) > MOST_TAPS)
        return "it needs one group, a multiple of 16 channels, and at most 128 taps";
    return geometry_outputs(g) > MOST_OUTPUTS || geometry_w_size(g) < LEAST_WEIGHTS
               ? "it is for many filters and at most 256 outputs"
               : NULL;
}

static void unrolled_variants(const conv_task *task, const cpu_team *cpu, variant_list *list)
{
    variant_add(list, &conv_direct_unrolled, (int64_t[KNOBS]){0}, "windows");
}

const conv_algorithm conv_direct_unrolled = {
    "direct-unrolled", unrolled_declines, unrolled_variants, unrolled_needs, NULL, unrolled_run};
