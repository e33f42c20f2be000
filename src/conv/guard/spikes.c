/* An input gradient as the sum of two. The *spikes* are the pixels of dy that are not tame, those
 * with a NaN or an infinity among them. The transform runs on a copy without them, a few images at
 * a time, and so has only tame tiles. Each spike then adds its plain products to the results that
 * it reaches. */
#include "base/random.h"
#include "conv/ending.h"
#include "conv/guard/pixels.h"

enum {
    COPY_FLOATS = 1 << 20,
    MOST_IMAGES = 64,
    RUN_PIXELS = 512, /* that one task copies */
    SPIKES_TOGETHER = 48,
    MOST_TAPS = 128
};

/* That are copied together; 0 if the task cannot be done so. */
static int64_t images_together(const conv_task *task)
{
    const conv_geometry *g = &task->geometry;
    const int64_t most = min64(COPY_FLOATS / geometry_y_size(g), MOST_IMAGES);
    const bool suits = is_grad_input(task) && may_look_first(task) && !task->relu &&
                       g->groups == 1 && geometry_taps(g) <= MOST_TAPS &&
                       g->k + MOST_TAPS <= LONGEST_GUARDED_SUM;
    return suits && most > 0 ? even_block(g->n, most) : 0;
}

static int64_t copy_floats(const conv_task *task)
{
    return round_up(images_together(task) * geometry_y_size(&task->geometry), LINE);
}

static int64_t mark_floats(const conv_task *task)
{
    return round_up(images_together(task) * side_pixels(source_side(task)), LINE);
}

static int64_t product_floats(const conv_task *task)
{
    return geometry_taps(&task->geometry) * SPIKES_TOGETHER * LINE;
}

/* The copy, the marks, and then the algorithm's scratch or each thread's products. */
int64_t spikes_scratch(const conv_plan *plan)
{
    const conv_task *task = &plan->whole;
    return images_together(task) == 0
               ? 0
               : copy_floats(task) + mark_floats(task) +
                     max64(scratch_with_slabs(plan), plan->cpu.threads * product_floats(task));
}

static bool is_spike(const correlation_check *check, float square)
{
    return !is_tame(check, (double)square * check->profile->heaviest);
}

double spikes_cost(const correlation_check *check)
{
    enum { RUNS = 64 };
    const conv_task *task = &check->plan->whole;
    const conv_geometry *g = &task->geometry;
    if (images_together(task) == 0 || is_spike(check, 0))
        return INFINITY;
    const int64_t pixels = side_pixels(y_side(g));
    rng r = rng_stream(0, RNG_SYNTHETIC, 0);
    int64_t seen = 0, spikes = 0;
    for (int i = 0; i < RUNS; i++) {
        const float *image = check->call->dy + rng_below(&r, check->call->n) * geometry_y_size(g);
        const range run = block_range(rng_below(&r, pixels) / LINE, LINE, pixels);
        float squares[LINE];
        pixel_squares(check->plan, image, y_side(g), run, squares);
        for (int64_t j = 0; j < range_size(run); j++)
            spikes += is_spike(check, squares[j]);
        seen += range_size(run);
    }
    /* In multiplications of direct convolution. */
    const double of_copied = 30, of_product = 1.2, of_added = 40;
    return of_copied / (double)(g->c * geometry_taps(g)) +
           (of_product + of_added / (double)g->k) * (double)spikes / (double)seen;
}

typedef struct {
    const correlation_check *check;
    const conv_geometry *g;
    side_steps x, y;
    const float *w, *dy; /* dy and dx start at the first image of the copy */
    float *dx;
    float *copy;     /* then each image's spikes, as [spike][channel] */
    int32_t *marks;  /* for each pixel, whether it is a spike; then each image's list of them */
    int64_t *counts; /* of each image's spikes */
    float *products;
} spike_job;

static void copy_run(const void *shared, int64_t item, int thread)
{
    const spike_job *job = shared;
    const tensor_side side = y_side(job->g);
    const int64_t pixels = side_pixels(side), runs = ceil_div(pixels, RUN_PIXELS),
                  image = item / runs;
    const range run = block_range(item % runs, RUN_PIXELS, pixels);
    const float *from = job->dy + image * job->y.image;
    float *to = job->copy + image * job->y.image, squares[RUN_PIXELS];
    int32_t *marks = job->marks + image * pixels;
    pixel_squares(job->check->plan, from, side, run, squares);
    int64_t count = 0, places[RUN_PIXELS];
    for (int64_t i = run.first; i < run.end; i++) {
        marks[i] = is_spike(job->check, squares[i - run.first]);
        if (marks[i])
            places[count++] = i * job->y.along[AXIS_W];
    }
    const int64_t start = run.first * job->y.along[AXIS_W];
    if (job->check->plan->whole.layout == LAYOUT_NHWC) {
        floats_copy(to + start, from + start, range_size(run) * side.channels);
        for (int64_t i = 0; i < count; i++)
            floats_zero(to + places[i], side.channels);
        return;
    }
    for (int64_t plane = 0; plane < job->y.image; plane += pixels) {
        floats_copy(to + plane + start, from + plane + start, range_size(run));
        for (int64_t i = 0; i < count; i++)
            to[plane + places[i]] = 0;
    }
}

static void gather_spikes(const void *shared, int64_t image, int thread)
{
    const spike_job *job = shared;
    const int64_t pixels = side_pixels(y_side(job->g)), start = image * job->y.image;
    int32_t *marks = job->marks + image * pixels;
    int64_t count = 0;
    for (int32_t i = 0; i < pixels; i++) {
        if (!marks[i])
            continue;
        copy_spaced(job->copy + start + count * job->g->k, 1,
                    job->dy + start + i * job->y.along[AXIS_W], job->y.channel, job->g->k);
        marks[count++] = i;
    }
    job->counts[image] = count;
}

/* `products` is [channel][tap], and `dx` the first of those channels in its image. */
static void add_spike(const spike_job *job, int32_t pixel, const float *products, int64_t channels,
                      float *dx)
{
    const conv_axis *planes = &job->g->planes, *rows = &job->g->rows, *cols = &job->g->cols;
    const int64_t taps = geometry_taps(job->g), line = pixel / (int32_t)cols->out,
                  step = job->x.channel;
    for (int64_t t = 0; t < planes->taps; t++) {
        const int64_t plane = axis_input(planes, line / rows->out, t);
        for (int64_t r = 0; r < rows->taps; r++) {
            const int64_t row = axis_input(rows, line % rows->out, r);
            for (int64_t s = 0; s < cols->taps; s++, products++) {
                const int64_t col = axis_input(cols, pixel - line * cols->out, s);
                if (plane < 0 || plane >= planes->in || row < 0 || row >= rows->in || col < 0 ||
                    col >= cols->in)
                    continue;
                float *to = dx + plane * job->x.along[AXIS_D] + row * job->x.along[AXIS_H] +
                            col * job->x.along[AXIS_W];
#pragma GCC unroll 4
                for (int64_t c = 0; c < channels; c++)
                    to[c * step] += products[c * taps];
            }
        }
    }
}

/* To some channels of one image. The filters are a matrix of [k][c x tap] as they lie. */
static void add_spikes(const void *shared, int64_t item, int thread)
{
    const spike_job *job = shared;
    const conv_plan *plan = job->check->plan;
    const conv_geometry *g = job->g;
    const int64_t blocks = ceil_div(g->c, LINE), image = item / blocks, taps = geometry_taps(g);
    const range channels = block_range(item % blocks, LINE, g->c);
    const int32_t *pixels = job->marks + image * side_pixels(y_side(g));
    float *products = job->products + thread * product_floats(&plan->whole);
    for (int64_t first = 0; first < job->counts[image]; first += SPIKES_TOGETHER) {
        const matmul m = {.rows = min64(SPIKES_TOGETHER, job->counts[image] - first),
                          .cols = range_size(channels) * taps,
                          .inner = {g->k, 1, g->c * taps},
                          .middle = ONCE,
                          .outer = ONCE,
                          .a = job->copy + image * job->y.image + first * g->k,
                          .b = job->w + channels.first * taps,
                          .c = products,
                          .a_row = g->k,
                          .c_row = LINE * taps};
        plan->cpu.kernels->matmul(&m);
        for (int64_t i = 0; i < m.rows; i++)
            add_spike(job, pixels[first + i], products + i * m.c_row, range_size(channels),
                      job->dx + image * job->x.image + channels.first * job->x.channel);
    }
}

void run_around_spikes(const correlation_check *check, const float *w, float *scratch)
{
    const conv_plan *plan = check->plan;
    const conv_task *task = &plan->whole;
    const conv_geometry *g = &task->geometry;
    const int threads = plan->cpu.threads;
    float *work = scratch + copy_floats(task) + mark_floats(task);
    int64_t counts[MOST_IMAGES];
    spike_job job = {.check = check,
                     .g = g,
                     .x = steps_of_side(x_side(g), task->layout),
                     .y = steps_of_side(y_side(g), task->layout),
                     .w = w,
                     .copy = scratch,
                     .marks = (int32_t *)(scratch + copy_floats(task)),
                     .counts = counts,
                     .products = work};
    conv_call call = *check->call;
    call.dy = job.copy;
    call.ending = (conv_ending){0};
    for (int64_t first = 0; first < check->call->n; first += call.n) {
        call.n = min64(images_together(task), check->call->n - first);
        job.dy = check->call->dy + first * job.y.image;
        job.dx = call.dx = check->call->dx + first * job.x.image;
        parallel_for(threads, call.n * ceil_div(side_pixels(y_side(g)), RUN_PIXELS), copy_run,
                     &job);
        run_unguarded(plan, &call, work);
        parallel_for(threads, call.n, gather_spikes, &job);
        parallel_for(threads, call.n * ceil_div(g->c, LINE), add_spikes, &job);
    }
    if (has_ending(check->call))
        end_all_results(plan, check->call);
}
