/* Direct sums for a weight gradient of small images that skip the zeros of one tensor. The deep
 * layers of a trained network are mostly zeros, and that is just what puts a transform in doubt.
 *
 * Each picked channel of one tensor becomes a list of its non-zero values. The other is copied, a
 * few channels at a time, onto a grid with the size of the padded input, where a tap is an offset.
 * A zero times an infinity is not 0, so both tensors must be finite. */
#include "base/random.h"
#include "conv/guard/internal.h"
#include "kernels/listed_rows.h"

enum {
    MOST_PIXELS = 2048, /* of a chunk of images: with the chunks, the terms added in a row */
    MOST_CHUNKS = LONGEST_GUARDED_SUM - MOST_PIXELS,
    MOST_PLACES = 3072, /* of a chunk's grid, which should stay in L2 */
    MOST_PICKED = 256,  /* channels that are listed together */
    LEAST_CHANNELS = 2 * LISTED_WIDTH
};

typedef struct {
    tensor_side sides[2];
    int64_t steps[SPATIAL_AXES], image; /* in places */
    int64_t origins[2];                 /* the places of the first pixels of X and DY */
    int64_t margin;                     /* empty places before the first image */
    int64_t pixels, images; /* of the larger side; of a chunk, or 0 if lists are no use */
} grid;

static grid grid_of(const conv_plan *plan)
{
    const conv_geometry *g = &plan->whole.geometry;
    grid made = {.sides = {x_side(g), y_side(g)}, .image = 1};
    if (g->groups > 1 || min64(g->c, g->k) < LEAST_CHANNELS)
        return made;
    for (int axis = AXIS_W; axis >= 0; axis--) {
        const conv_axis *a = &g->axes[axis];
        /* The output padding of a transposed layer lies past the last window. */
        const int64_t padded = max64(a->out + axis_reach(a) - 1, a->pad + a->in);
        if (a->stride > 1 || padded > MOST_PLACES)
            return made;
        made.steps[axis] = made.image;
        made.origins[X] += a->pad * made.image;
        made.margin += (axis_reach(a) - 1) * made.image;
        made.image *= padded;
    }
    made.pixels = max64(side_pixels(made.sides[X]), side_pixels(made.sides[DY]));
    const int64_t most = min64(MOST_PIXELS / made.pixels, MOST_PLACES / made.image);
    made.images = g->n <= most * MOST_CHUNKS ? even_block(g->n, most) : 0;
    return made;
}

static int64_t grid_floats(const grid *on)
{
    return (on->margin + on->images * on->image) * LISTED_WIDTH;
}

static int64_t most_picked(const grid *on)
{
    return min64(MOST_PICKED, max64(on->sides[X].channels, on->sides[DY].channels));
}

/* For each thread a grid, and then the lists. */
int64_t lists_scratch(const conv_plan *plan)
{
    const grid on = grid_of(plan);
    const int64_t entry_floats = sizeof(listed_value) / sizeof(float);
    return on.images ? plan->cpu.threads * grid_floats(&on) +
                           most_picked(&on) * on.images * on.pixels * entry_floats
                     : 0;
}

double lists_cost(const conv_plan *plan, int own, int64_t channels, double density)
{
    /* In multiplications of direct convolution. */
    const double of_product = 2, of_copied = 30, of_listed = 60, of_written = 80;
    const conv_geometry *g = &plan->whole.geometry;
    const grid on = grid_of(plan);
    if (on.images == 0)
        return INFINITY;
    const int64_t others = on.sides[1 - own].channels, taps = geometry_taps(g);
    const double products = (double)(round_up(others, LISTED_WIDTH) * round_up(taps, LISTED_TAPS)),
                 writes = (double)(others * taps) / (double)(on.images * on.pixels),
                 each = of_listed + of_product * density * products + of_written * writes,
                 copies = (double)(ceil_div(channels, MOST_PICKED) * others);
    return (of_copied * copies + each * (double)channels) / (double)geometry_w_size(g);
}

double sampled_density(const conv_plan *plan, const conv_call *call, int which)
{
    enum { SAMPLE = 512 };
    const conv_geometry *g = &plan->whole.geometry;
    const float *values = which == X ? call->x : call->dy;
    const int64_t count = call->n * (which == X ? geometry_x_size(g) : geometry_y_size(g));
    rng random = rng_stream(0, RNG_SYNTHETIC, 0);
    int found = 0;
    for (int i = 0; i < SAMPLE; i++)
        found += values[rng_below(&random, count)] != 0;
    return (double)found / SAMPLE;
}

typedef struct {
    const conv_plan *plan;
    const conv_call *call;
    grid on;
    int own; /* X or DY */
    range images;
    int64_t count, parts; /* of the picked channels */
    int64_t channels[MOST_PICKED], *lengths;
    float *grids;
    listed_value *lists;
} list_job;

static listed_value *list_of(const list_job *job, int64_t index)
{
    return job->lists + index * job->on.images * job->on.pixels;
}

/* Where a plane of the chunk starts: in its tensor, and on the grid. */
typedef struct {
    const float *values;
    int64_t place;
} plane_start;

static plane_start start_of_plane(const list_job *job, int which, side_steps steps, int64_t index)
{
    const grid *on = &job->on;
    const int64_t image = index / on->sides[which].d, plane = index % on->sides[which].d;
    return (plane_start){
        (which == X ? job->call->x : job->call->dy) + (job->images.first + image) * steps.image +
            plane * steps.along[AXIS_D],
        on->margin + on->origins[which] + image * on->image + plane * on->steps[AXIS_D]};
}

/* Neighbouring channels share their cache lines in either layout, and so go together. */
static void list_channels(const void *shared, int64_t item, int thread)
{
    const list_job *job = shared;
    const tensor_side side = job->on.sides[job->own];
    const side_steps steps = steps_of_side(side, job->plan->whole.layout);
    const range picked = block_range(item, LINE, job->count);
    int64_t lengths[LINE] = {0};
    for (int64_t plane = 0; plane < range_size(job->images) * side.d; plane++) {
        const plane_start start = start_of_plane(job, job->own, steps, plane);
        for (int64_t i = picked.first; i < picked.end; i++) {
            const float *from = start.values + job->channels[i] * steps.channel;
            listed_value *next = list_of(job, i) + lengths[i - picked.first];
            for (int64_t row = 0; row < side.h; row++) {
                const int64_t place = start.place + row * job->on.steps[AXIS_H];
                for (int64_t col = 0; col < side.w; col++, from += steps.along[AXIS_W]) {
                    const float value = *from;
                    *next = (listed_value){value, (int32_t)((place + col) * LISTED_WIDTH)};
                    next += value != 0;
                }
            }
            lengths[i - picked.first] = next - list_of(job, i);
        }
    }
    memcpy(job->lengths + picked.first, lengths, (size_t)range_size(picked) * sizeof *lengths);
}

static void fill_grid(const list_job *job, range channels, float *to)
{
    const tensor_layout layout = job->plan->whole.layout;
    const tensor_side side = job->on.sides[1 - job->own];
    const side_steps steps = steps_of_side(side, layout);
    const int64_t pitch = job->on.steps[AXIS_H] * LISTED_WIDTH;
    const transposition t = {
        range_size(channels), side.h * side.w, steps.channel, side.w, pitch, LISTED_WIDTH, 0};
    floats_zero(to, grid_floats(&job->on));
    for (int64_t plane = 0; plane < range_size(job->images) * side.d; plane++) {
        const plane_start start = start_of_plane(job, 1 - job->own, steps, plane);
        const float *from = start.values + channels.first * steps.channel;
        float *first = to + start.place * LISTED_WIDTH;
        if (layout == LAYOUT_NCHW)
            job->plan->cpu.kernels->to_lines(&t, from, first);
        else
            for (int64_t row = 0; row < side.h; row++)
                job->plan->cpu.kernels->copy_panels(from + row * steps.along[AXIS_H], side.w,
                                                    side.channels, range_size(channels),
                                                    first + row * pitch, LISTED_WIDTH, 0);
    }
}

/* From a place of DY to the place of X that it meets, in floats. */
static int64_t tap_offset(const list_job *job, int64_t tap)
{
    const conv_axis *axes = job->plan->whole.geometry.axes;
    int64_t places = 0;
    for (int axis = AXIS_W; axis >= 0; axis--) {
        places += tap % axes[axis].taps * axes[axis].dilation * job->on.steps[axis];
        tap /= axes[axis].taps;
    }
    return places * LISTED_WIDTH;
}

static void write_sums(const list_job *job, int64_t channel, range others, range taps,
                       float sums[LISTED_TAPS][LISTED_WIDTH])
{
    const conv_geometry *g = &job->plan->whole.geometry;
    const int64_t steps[] = {[X] = geometry_taps(g), [DY] = g->c * geometry_taps(g)};
    const int64_t step = steps[1 - job->own], count = range_size(taps);
    float *to = job->call->dw + channel * steps[job->own] + others.first * step + taps.first;
    if (job->images.first == 0) {
        const transposition t = plain_transposition(range_size(others), count, step, LISTED_WIDTH);
        job->plan->cpu.kernels->from_lines(&t, sums[0], to);
        return;
    }
    for (int64_t i = 0; i < range_size(others); i++)
        for (int64_t tap = 0; tap < count; tap++)
            to[i * step + tap] += sums[tap][i];
}

static void sum_block(const void *shared, int64_t item, int thread)
{
    const list_job *job = shared;
    const listed_rows_kernels *kernels = listed_rows_kernels_for(job->plan->cpu.kernels);
    const int64_t all_taps = geometry_taps(&job->plan->whole.geometry);
    const range picked = share_range(item % job->parts, job->parts, job->count),
                others = block_range(item / job->parts, LISTED_WIDTH,
                                     job->on.sides[1 - job->own].channels);
    float *filled = job->grids + thread * grid_floats(&job->on);
    fill_grid(job, others, filled);
    for (int64_t block = 0; block * LISTED_TAPS < all_taps; block++) {
        const range taps = block_range(block, LISTED_TAPS, all_taps);
        const float *rows[LISTED_TAPS];
        for (int64_t i = 0; i < LISTED_TAPS; i++)
            rows[i] = filled + (job->own == X ? -1 : 1) *
                                   tap_offset(job, min64(taps.first + i, taps.end - 1));
        for (int64_t i = picked.first; i < picked.end; i++) {
            float sums[LISTED_TAPS][LISTED_WIDTH];
            kernels->sum(list_of(job, i), job->lengths[i], rows, sums);
            write_sums(job, job->channels[i], others, taps, sums);
        }
    }
}

static void sum_picked(list_job *job)
{
    const int threads = job->plan->cpu.threads;
    const int64_t blocks = ceil_div(job->on.sides[1 - job->own].channels, LISTED_WIDTH);
    job->parts = min64(ceil_div(threads, blocks), ceil_div(job->count, LINE));
    for (int64_t chunk = 0; chunk * job->on.images < job->call->n; chunk++) {
        job->images = block_range(chunk, job->on.images, job->call->n);
        parallel_for(threads, ceil_div(job->count, LINE), list_channels, job);
        parallel_for(threads, blocks * job->parts, sum_block, job);
    }
    job->count = 0;
}

void redo_from_lists(const conv_plan *plan, const conv_call *call, int own, const bool *picked,
                     float *scratch)
{
    int64_t lengths[MOST_PICKED];
    list_job job = {plan, call, grid_of(plan), own, .lengths = lengths, .grids = scratch};
    job.lists = (listed_value *)(scratch + plan->cpu.threads * grid_floats(&job.on));
    for (int64_t channel = 0; channel < job.on.sides[own].channels; channel++) {
        if (!picked || picked[channel])
            job.channels[job.count++] = channel;
        if (job.count == MOST_PICKED)
            sum_picked(&job);
    }
    if (job.count > 0)
        sum_picked(&job);
}
