#include "ops/norms/sweeps.h"

#include "base/memory.h"

op_cost cost_of_norm(const node *n, const tensor_shape *inputs)
{
    return cost_of_sweeps(n, inputs, 1.5);
}

/* Without a residual, x gives the activation's input again. With one, its dx is the gradient at
 * that input, which backward leaves in dy. */
void plan_norm_backward(layer *l)
{
    const bool residual = l->node->fused.has_residual;
    l->backward_reads.output = residual && l->activation != ACTIVATION_NONE;
    l->in_place_gradient_input = residual && l->needs_dx[1] ? 1 : 0;
}

/* Sums are taken in floats over a run of pixels, about a value near their mean, and then go into
 * doubles. So a mean of 1e4 does not drown a deviation of 0.1. */
enum { RUN_PIXELS = 256, PART_FLOATS = 16 * 1024, PARTS_PER_WORKER = 8 };

/* A set's rows that are kept from forward to backward. MEAN_REST is what a float loses of the mean.
 */
enum { MEAN, SCALE, SHIFT, INVERSE_DEVIATION, MEAN_REST, SAVED_ROWS };

/* The scratch has the totals, then each set's offsets and slopes, and then rows for each part: two
 * of doubles, two of float sums, their origin and a spare. */
enum { OFFSET, SLOPE, GRADIENT_ROWS };
enum { RUN_SUMS = 4, RUN_ORIGIN = 6, PART_ROWS = 8 };

static norm_sweeps sweeps_for(const layer *l, int64_t n)
{
    enum { WIDEST_FOLD = 256 };
    const tensor_shape shape = l->inputs[0];
    const bool by_sample = l->node->op->split.sums_over_pixels;
    const int64_t sets = by_sample ? n : 1, pixels = (by_sample ? 1 : n) * shape_pixels(shape),
                  filling = LINE / greatest_common_divisor(shape.c, LINE),
                  fold = filling * shape.c <= WIDEST_FOLD ? filling : 1;
    return (norm_sweeps){.l = l,
                         .threads = l->device.cpu.threads,
                         .sets = {0, sets},
                         .all_sets = sets,
                         .pixels = pixels,
                         .channels = shape.c,
                         .fold = fold,
                         .row = round_up(fold * shape.c, LINE),
                         .parts = clamp64(pixels * shape.c / PART_FLOATS, 1,
                                          (int64_t)PARTS_PER_WORKER * l->device.cpu.workers)};
}

norm_sweeps sweeps_of(const layer *l, const layer_call *call)
{
    norm_sweeps s = sweeps_for(l, call->n);
    s.call = call;
    return s;
}

static int64_t gradient_rows_offset(const norm_sweeps *s, int64_t set)
{
    return round_up(2 * shared_sum_doubles(s->l->node->op, s->all_sets, s->channels), LINE) +
           set * GRADIENT_ROWS * s->row;
}

static int64_t part_offset(const norm_sweeps *s, int64_t set, int64_t part)
{
    return gradient_rows_offset(s, s->all_sets) + (set * s->parts + part) * PART_ROWS * s->row;
}

void prepare_sweeps(layer *l)
{
    const norm_sweeps s = sweeps_for(l, l->batch);
    l->saved_floats = l->node->fused.gives_table ? 0 : s.all_sets * SAVED_ROWS * s.row;
    l->forward_scratch = l->backward_scratch = part_offset(&s, s.all_sets, 0);
    plan_norm_backward(l);
}

channel_totals totals_of(const norm_sweeps *s, int64_t set)
{
    const int64_t row = round_up(s->channels, LINE);
    double *first = (double *)s->call->scratch + 2 * set * row;
    return (channel_totals){first, first + row};
}

static float *saved_row(const norm_sweeps *s, int64_t set, int row)
{
    float *table = s->l->node->fused.gives_table ? s->call->y : s->call->saved;
    return table + (set * SAVED_ROWS + row) * s->row;
}

int64_t norm_table_floats(int64_t channels)
{
    return SAVED_ROWS * channels;
}

channel_norms norms_in_table(const float *table, int64_t channels, float slope)
{
    return (channel_norms){table + MEAN * channels, table + SCALE * channels,
                           table + SHIFT * channels, slope};
}

static float *gradient_row(const norm_sweeps *s, int64_t set, int row)
{
    return s->call->scratch + gradient_rows_offset(s, set) + row * s->row;
}

norm_block rows_of_set(const norm_sweeps *s, int64_t set)
{
    return (norm_block){.mean = saved_row(s, set, MEAN),
                        .scale = saved_row(s, set, SCALE),
                        .shift = saved_row(s, set, SHIFT),
                        .first = gradient_row(s, set, OFFSET),
                        .second = gradient_row(s, set, SLOPE)};
}

static void set_in_each_pixel(const norm_sweeps *s, float *row, int64_t channel, double number)
{
    for (int64_t i = 0; i < s->fold; i++)
        row[i * s->channels + channel] = (float)number;
}

void set_channel_norm(const norm_sweeps *s, int64_t set, int64_t channel, channel_norm norm)
{
    const double scale = norm.weight * norm.inverse_deviation;
    set_in_each_pixel(s, saved_row(s, set, MEAN), channel, norm.mean);
    set_in_each_pixel(s, saved_row(s, set, SCALE), channel, scale);
    set_in_each_pixel(s, saved_row(s, set, SHIFT), channel,
                      norm.bias + ((float)norm.mean - norm.mean) * scale);
    saved_row(s, set, INVERSE_DEVIATION)[channel] = (float)norm.inverse_deviation;
    saved_row(s, set, MEAN_REST)[channel] = (float)(norm.mean - (float)norm.mean);
}

double inverse_deviation(const norm_sweeps *s, int64_t set, int64_t channel)
{
    return saved_row(s, set, INVERSE_DEVIATION)[channel];
}

void set_channel_gradient(const norm_sweeps *s, int64_t set, int64_t channel, double offset,
                          double slope)
{
    set_in_each_pixel(s, gradient_row(s, set, OFFSET), channel,
                      offset - slope * saved_row(s, set, MEAN_REST)[channel]);
    set_in_each_pixel(s, gradient_row(s, set, SLOPE), channel, slope);
}

typedef struct {
    const norm_sweeps *s;
    void (*kernel)(const norm_block *b);
    norm_block tensors; /* whole */
} sweep_job;

/* Parts start on whole folded pixels. */
static range pixels_of_part(const norm_sweeps *s, int64_t part)
{
    const range folded = share_range(part, s->parts, ceil_div(s->pixels, s->fold));
    return (range){folded.first * s->fold, min64(folded.end * s->fold, s->pixels)};
}

/* Takes up to `most` folded pixels from the front of `left`, or else the few that are too many. */
static norm_block take_pixels(const sweep_job *job, int64_t set, range *left, int64_t most)
{
    const norm_sweeps *s = job->s;
    const value_type type = s->l->type;
    const int64_t at = (set * s->pixels + left->first) * s->channels,
                  fold = range_size(*left) < s->fold ? 1 : s->fold;
    norm_block b = job->tensors;
    b.pixels = min64(range_size(*left) / fold, most);
    b.channels = fold * s->channels;
    left->first += b.pixels * fold;
    b.x = value_at(type, s->call->x[0], at);
    b.y = b.y ? value_at(type, b.y, at) : NULL;
    b.dy = b.dy ? value_at(type, b.dy, at) : NULL;
    b.addend = b.addend ? value_at(type, b.addend, at) : NULL;
    b.result = b.result ? value_at(type, b.result, at) : NULL;
    b.mean = saved_row(s, set, MEAN);
    b.scale = saved_row(s, set, SCALE);
    b.shift = saved_row(s, set, SHIFT);
    b.settings = s->l->activation_settings;
    return b;
}

/* Adds sums of `count` values and of their squares, which were taken about an origin. */
static void add_moments(running_moments from, double count, int64_t channels, channel_totals to)
{
#pragma omp simd
    for (int64_t c = 0; c < channels; c++) {
        const double origin = from.origin[c], shifted = origin * count;
        to.first[c] += shifted + from.first[c];
        to.second[c] += origin * (shifted + 2.0 * from.first[c]) + from.second[c];
    }
}

/* The parts are summed last to first: the layer before has just left the last ones in cache, and
 * the sweep that follows starts with the first ones. */
static void sum_part(const void *shared, int64_t item, int thread)
{
    const sweep_job *job = shared;
    const norm_sweeps *s = job->s;
    const int64_t set = s->sets.end - 1 - item / s->parts, part = s->parts - 1 - item % s->parts,
                  row = s->row;
    const bool moments = !job->tensors.dy, widens = moments && s->l->type == VALUES_BF16;
    float *scratch = s->call->scratch + part_offset(s, set, part),
          *origin = scratch + RUN_ORIGIN * row;
    floats_zero(origin, row);
    double *totals = memset(scratch, 0, 2 * (size_t)row * sizeof(double));
    for (range left = pixels_of_part(s, part); range_size(left) > 0;) {
        norm_block b = take_pixels(job, set, &left, RUN_PIXELS);
        for (int64_t c = 0; widens && c < b.channels; c++)
            origin[c] = bf16_to_float(((const bf16 *)b.x)[c]);
        if (moments)
            b.mean = widens ? origin : b.x;
        b.first = scratch + RUN_SUMS * row;
        b.second = b.first + row;
        floats_zero(b.first, 2 * row);
        job->kernel(&b);
        add_moments((running_moments){moments ? (float *)b.mean : origin, b.first, b.second, false},
                    (double)b.pixels, b.channels, (channel_totals){totals, totals + row});
    }
}

static channel_totals cleared_totals(const norm_sweeps *s, int64_t set)
{
    const channel_totals totals = totals_of(s, set);
    memset(totals.first, 0, 2 * (size_t)(totals.second - totals.first) * sizeof(double));
    return totals;
}

static void add_shares(const norm_sweeps *s, const result_moments *gathered, int64_t sample)
{
    const channel_totals to = cleared_totals(s, sample);
    for (int64_t i = sample * gathered->shares; i < (sample + 1) * gathered->shares; i++) {
        const double pixels = *share_pixels(gathered, s->channels, i);
        if (pixels > 0)
            add_moments(share_moments(gathered, s->channels, i, 0), pixels, s->channels, to);
    }
}

static void add_parts(const norm_sweeps *s, int64_t set)
{
    const channel_totals to = cleared_totals(s, set);
    for (int64_t part = 0; part < s->parts; part++) {
        const double *from = (const double *)(s->call->scratch + part_offset(s, set, part));
        for (int64_t i = 0; i < s->fold; i++, from += s->channels) {
#pragma omp simd
            for (int64_t c = 0; c < s->channels; c++) {
                to.first[c] += from[c];
                to.second[c] += from[s->row + c];
            }
        }
    }
}

static void sum_sets(const sweep_job *job)
{
    const norm_sweeps *s = job->s;
    parallel_for(s->threads, range_size(s->sets) * s->parts, sum_part, job);
    for (int64_t set = s->sets.first; set < s->sets.end; set++)
        add_parts(s, set);
}

static void map_part(const void *shared, int64_t item, int thread)
{
    const sweep_job *job = shared;
    const norm_sweeps *s = job->s;
    const int64_t set = s->sets.first + item / s->parts;
    for (range left = pixels_of_part(s, item % s->parts); range_size(left) > 0;) {
        norm_block b = take_pixels(job, set, &left, INT64_MAX);
        b.first = gradient_row(s, set, OFFSET);
        b.second = gradient_row(s, set, SLOPE);
        b.stream = b.result != b.dy &&
                   worth_streaming(s->l->type, b.result, s->all_sets * s->pixels, s->channels);
        job->kernel(&b);
    }
}

static void map_sets(const sweep_job *job)
{
    parallel_for(job->s->threads, range_size(job->s->sets) * job->s->parts, map_part, job);
}

void sum_moments(const norm_sweeps *s)
{
    const result_moments *gathered = s->l->run->table_floats ? s->call->input_moments : NULL;
    if (gathered && gathered->shares > 0)
        for (int64_t sample = s->sets.first; sample < s->sets.end; sample++)
            add_shares(s, gathered, sample);
    else
        sum_sets(&(sweep_job){s, layer_kernels(s->l)->norm_moments, {0}});
}

void normalize(const norm_sweeps *s)
{
    map_sets(&(sweep_job){
        s,
        layer_kernels(s->l)->norm_forward,
        {.addend = s->call->x[1], .result = s->call->y, .activation = s->l->activation}});
}

/* The gradient at the activation's input replaces dy, unless x and dy alone give it again. */
static bool replaces_dy(const norm_sweeps *s)
{
    return s->call->more_dy || s->l->node->fused.has_residual;
}

void recentre_gradient_totals(const norm_sweeps *s)
{
    for (int64_t set = s->sets.first; set < s->sets.end; set++) {
        const channel_totals totals = totals_of(s, set);
        for (int64_t c = 0; c < s->channels; c++)
            totals.second[c] -= saved_row(s, set, MEAN_REST)[c] * totals.first[c];
    }
}

void sum_gradients(const norm_sweeps *s)
{
    const layer_call *call = s->call;
    sum_sets(&(sweep_job){s,
                          layer_kernels(s->l)->norm_gradient_sums,
                          {.dy = call->dy,
                           .addend = call->more_dy,
                           .y = s->l->backward_reads.output ? call->y : NULL,
                           .result = replaces_dy(s) ? call->dy : NULL,
                           .activation = s->l->activation}});
    recentre_gradient_totals(s);
}

void propagate_gradient(const norm_sweeps *s)
{
    map_sets(&(sweep_job){s,
                          layer_kernels(s->l)->norm_backward,
                          {.dy = s->call->dy,
                           .result = s->call->dx[0],
                           .activation = replaces_dy(s) ? ACTIVATION_NONE : s->l->activation}});
}
