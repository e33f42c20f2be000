/* Direct sums for the weights of single channels of a weight gradient. A few channels of one tensor
 * are picked out, and meet all the channels of their group in the other where those lie. */
#include "conv/guard/internal.h"

enum {
    LONGEST_SUM = 1024, /* terms that are added in a row as floats */
    MOST_CHANNELS = 12, /* that are picked together */
    MOST_SLOTS = 8      /* parts of the batch, each with its own sums */
};

typedef struct {
    const conv_plan *plan;
    const conv_call *call;
    int own; /* X or DY */
    int64_t count, channels[MOST_CHANNELS];
    int64_t others;           /* channels of a group in the other tensor */
    int64_t slots, tap_parts; /* tasks are slots x parts of the taps */
    double *sums;             /* [slot][tap], then as the products */
    float *scratch; /* for each thread: the picked values as [term][channel], and the products */
} mend_job;

static int64_t group_channels(const conv_geometry *g, int which)
{
    return (which == X ? g->c : g->k) / g->groups;
}

static int64_t widest_group(const conv_geometry *g)
{
    return max64(g->c, g->k) / g->groups;
}

static int64_t channels_together(const conv_geometry *g)
{
    enum { SLOT_SUMS = 1 << 15 };
    return clamp64(SLOT_SUMS / geometry_taps(g) / widest_group(g), 1,
                   min64(MOST_CHANNELS, widest_group(g)));
}

static int64_t slot_sums(const conv_geometry *g)
{
    return round_up(geometry_taps(g) * channels_together(g) * widest_group(g), LINE);
}

static int64_t thread_floats(const conv_geometry *g)
{
    return round_up(channels_together(g) * (LONGEST_SUM + widest_group(g)), LINE);
}

int64_t mend_weight_gradient_scratch(const conv_plan *plan)
{
    const conv_geometry *g = &plan->whole.geometry;
    return max64(2 * slot_sums(g) * MOST_SLOTS + plan->cpu.threads * thread_floats(g),
                 lists_scratch(plan));
}

/* The vectors hold the other tensor's channels if those are neighbours, and else the picked ones.
 */
static bool picked_in_lanes(const conv_plan *plan)
{
    return plan->whole.layout == LAYOUT_NCHW;
}

static double products_cost(const conv_plan *plan, int own, int64_t marked)
{
    /* Beside its products, a run costs as much as this many channels, to read the other tensor. */
    const double of_run = picked_in_lanes(plan) ? 24 : 3,
                 of_channel = picked_in_lanes(plan) ? 0.5 : 1.5;
    const conv_geometry *g = &plan->whole.geometry;
    const int64_t runs = g->groups > 1 ? marked : ceil_div(marked, channels_together(g));
    return (of_run * (double)runs + of_channel * (double)marked) *
           (double)max64(group_channels(g, 1 - own), LINE) / (double)(g->c * group_channels(g, DY));
}

static bool takes_lists(const conv_plan *plan, int own, int64_t marked, bool finite)
{
    return finite && lists_cost(plan, own, marked, 1) < products_cost(plan, own, marked);
}

double mending_cost(const conv_plan *plan, const int64_t marked[2], bool finite)
{
    double cost = 0;
    for (int own = X; own <= DY; own++)
        cost += takes_lists(plan, own, marked[own], finite) ? lists_cost(plan, own, marked[own], 1)
                                                            : products_cost(plan, own, marked[own]);
    return cost;
}

/* Adds a box of a tap's terms, from term `first` on. It has several planes only if they are of one
 * image, or each a whole image. */
static void add_terms(const mend_job *job, const tap_terms *terms, int64_t first, tensor_side box,
                      double *sums, float *picked)
{
    const conv_task *task = &job->plan->whole;
    const conv_geometry *g = &task->geometry;
    const int own = job->own, other = 1 - own;
    const int64_t count = job->count;
    side_steps steps[2] = {steps_of_side(x_side(g), task->layout),
                           steps_of_side(y_side(g), task->layout)};
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        steps[X].along[axis] *= g->axes[axis].stride;
    for (int i = 0; i < 2 && range_size(terms->outputs[AXIS_D]) == 1; i++)
        steps[i].along[AXIS_D] = steps[i].image;
    int64_t at[2];
    place_term(task, terms, first, at);
    const float *const starts[2] = {job->call->x + at[X], job->call->dy + at[DY]};
    for (int64_t line = 0; line < box.d * box.h; line++) {
        const float *from = starts[own] + line / box.h * steps[own].along[AXIS_D] +
                            line % box.h * steps[own].along[AXIS_H];
        for (int64_t i = 0; i < count; i++)
            copy_spaced(picked + line * box.w * count + i, count,
                        from + job->channels[i] * steps[own].channel, steps[own].along[AXIS_W],
                        box.w);
    }

    const side_steps *met = &steps[other];
    const float *group =
        starts[other] + job->channels[0] / group_channels(g, own) * job->others * met->channel;
    float *products = picked + count * LONGEST_SUM;
    matmul m = {.rows = count,
                .cols = job->others,
                .inner = {box.w, count, met->along[AXIS_W]},
                .middle = {box.h, box.w * count, met->along[AXIS_H]},
                .outer = {box.d, box.h * box.w * count, met->along[AXIS_D]},
                .a = picked,
                .b = group,
                .c = products,
                .a_row = 1,
                .c_row = job->others};
    if (picked_in_lanes(job->plan))
        m = (matmul){.rows = job->others,
                     .cols = count,
                     .inner = {box.w, m.inner.b, m.inner.a},
                     .middle = {box.h, m.middle.b, m.middle.a},
                     .outer = {box.d, m.outer.b, m.outer.a},
                     .a = group,
                     .b = picked,
                     .c = products,
                     .a_row = met->channel,
                     .c_row = count};
    job->plan->cpu.kernels->matmul(&m);
#pragma omp simd
    for (int64_t i = 0; i < count * job->others; i++)
        sums[i] += products[i];
}

/* Rows of a tap's terms, counted through all planes and images. */
static void add_rows(const mend_job *job, const tap_terms *terms, range rows, double *sums,
                     float *picked)
{
    const int64_t width = range_size(terms->outputs[AXIS_W]),
                  height = range_size(terms->outputs[AXIS_H]);
    const int64_t depth = range_size(terms->outputs[AXIS_D]);
    while (range_size(rows) > 0) {
        const int64_t most = clamp64(LONGEST_SUM / width, 1, range_size(rows));
        tensor_side box = image_side(min64(most, height - rows.first % height), 0, job->count);
        if (box.h == height)
            box.d = depth == 1 ? most / height
                               : min64(most / height, depth - rows.first / height % depth);
        for (int64_t col = 0; col < width; col += LONGEST_SUM) {
            box.w = min64(LONGEST_SUM, width - col);
            add_terms(job, terms, rows.first * width + col, box, sums, picked);
        }
        rows.first += box.d * box.h;
    }
}

/* A piece of the slot at a time, which stays in cache from tap to tap. */
static void sum_slot(const void *shared, int64_t item, int thread)
{
    enum { PIECE_FLOATS = 1 << 17 };
    const mend_job *job = shared;
    const conv_geometry *g = &job->plan->whole.geometry;
    const int64_t n = job->call->n, each = job->count * job->others, slot = item / job->tap_parts,
                  pieces =
                      ceil_div(n * side_pixels(y_side(g)) * job->others, job->slots * PIECE_FLOATS);
    const range taps = share_range(item % job->tap_parts, job->tap_parts, geometry_taps(g));
    double *sums = job->sums + slot * slot_sums(g);
    memset(sums + taps.first * each, 0, (size_t)(range_size(taps) * each) * sizeof *sums);
    for (int64_t piece = slot * pieces; piece < (slot + 1) * pieces; piece++) {
        for (int64_t tap = taps.first; tap < taps.end; tap++) {
            const tap_terms terms = terms_of_tap(g, n, tap);
            if (terms.count > 0)
                add_rows(job, &terms,
                         share_range(piece, job->slots * pieces,
                                     terms.count / range_size(terms.outputs[AXIS_W])),
                         sums + tap * each, job->scratch + thread * thread_floats(g));
        }
    }
}

static void write_channel(const void *shared, int64_t index, int thread)
{
    const mend_job *job = shared;
    const conv_geometry *g = &job->plan->whole.geometry;
    const int64_t taps = geometry_taps(g), sources = group_channels(g, X),
                  channel = job->channels[index], each = job->count * job->others,
                  group = channel / sources, slot_step = slot_sums(g);
    for (int64_t i = 0; i < job->others; i++) {
        const int64_t k = job->own == DY ? channel : group * job->others + i,
                      c = job->own == DY ? i : channel % sources,
                      place = picked_in_lanes(job->plan) ? i * job->count + index
                                                         : index * job->others + i;
        for (int64_t tap = 0; tap < taps; tap++) {
            double sum = 0;
            for (int64_t slot = 0; slot < job->slots; slot++)
                sum += job->sums[slot * slot_step + tap * each + place];
            job->call->dw[(k * sources + c) * taps + tap] = (float)sum;
        }
    }
}

void mend_weight_gradient(const conv_plan *plan, const conv_call *call, float *findings,
                          float *scratch)
{
    const conv_geometry *g = &plan->whole.geometry;
    const int64_t slots =
        clamp64(call->n * side_pixels(y_side(g)) / (2 * (int64_t)LONGEST_SUM), 1, MOST_SLOTS);
    for (int own = X; own <= DY; own++) {
        const bool *doubtful = doubtful_channels(plan, findings, own);
        int64_t marked = 0;
        for (int64_t channel = 0; channel < g->groups * group_channels(g, own); channel++)
            marked += doubtful[channel];
        if (takes_lists(plan, own, marked, inputs_are_finite(plan, findings))) {
            redo_from_lists(plan, call, own, doubtful, scratch);
            continue;
        }
        mend_job job = {.plan = plan,
                        .call = call,
                        .own = own,
                        .others = group_channels(g, 1 - own),
                        .slots = slots,
                        .tap_parts = min64(ceil_div(MOST_SLOTS, slots), geometry_taps(g)),
                        .sums = (double *)scratch,
                        .scratch = scratch + 2 * slot_sums(g) * MOST_SLOTS};
        for (int64_t channel = 0; channel < g->groups * group_channels(g, own); channel++) {
            if (doubtful[channel])
                job.channels[job.count++] = channel;
            const bool ends_group = (channel + 1) % group_channels(g, own) == 0;
            if (job.count == channels_together(g) || (job.count > 0 && ends_group)) {
                parallel_for(plan->cpu.threads, job.slots * job.tap_parts, sum_slot, &job);
                parallel_for(plan->cpu.threads, job.count, write_channel, &job);
                job.count = 0;
            }
        }
    }
}
