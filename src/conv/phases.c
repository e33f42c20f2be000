/* Winograd and FFT for strided layers. Each block of stride x stride pixels becomes one pixel with
 * that many times the channels, which leaves a smaller filter and a stride of 1: a 7x7 filter of
 * stride 2 on 3 channels is a 4x4 filter on 12. Images are rearranged a slab at a time. */
#include <stdio.h>

#include "base/memory.h"
#include "conv/algorithm.h"
#include "conv/cost.h"
#include "conv/plan.h"
#include "conv/sums.h"

#define SLAB_FLOATS (8 * MIB)

/* Phase p of pixel i is the old pixel i * stride + p - shift, and phase p of tap t is the old tap
 * t * stride + p - lead. */
typedef struct {
    conv_axis axis;
    int64_t shift, lead;
} phased_axis;

/* Blocks start at the image's edge, unless starting them in the padding saves a tap. */
static phased_axis phased(const conv_axis *a)
{
    const int64_t lead = round_up(a->pad, a->stride) - a->pad,
                  fewest = ceil_div(a->taps, a->stride);
    phased_axis p = {.lead = lead};
    if (ceil_div(a->taps + lead, a->stride) > fewest)
        p = (phased_axis){.shift = a->pad % a->stride};
    p.axis = (conv_axis){ceil_div(a->in + p.shift, a->stride), a->out, fewest, 1, 1,
                         (a->pad + p.lead) / a->stride};
    return p;
}

static conv_task inner_task(const conv_task *task)
{
    conv_task inner = *task;
    inner.guarded = false;
    conv_geometry *g = &inner.geometry;
    for (conv_axis *a = g->axes; a < g->axes + SPATIAL_AXES; a++) {
        g->c *= a->stride;
        *a = phased(a).axis;
    }
    g->n = even_block(g->n, SLAB_FLOATS / geometry_x_size(g));
    return inner;
}

static conv_plan inner_plan(const conv_plan *plan)
{
    const conv_task task = inner_task(&plan->task);
    conv_variant variant = plan->variant;
    variant.algorithm = variant.algorithm == &conv_fft_phases ? &conv_fft : &conv_winograd;
    return conv_plan_of(&plan->cpu, &task, &task, &variant);
}

typedef struct {
    const conv_geometry *g, *inner;
    phased_axis rows, cols;
    value_type type;
    const void *from;
    void *to;
    bool back;                   /* from the phases */
    const tensor_survey *survey; /* of the plain images; optional */
} move_job;

static move_job move_of(const conv_plan *plan, const conv_plan *inner, value_type type,
                        const void *from, void *to, bool back)
{
    const conv_geometry *g = &plan->task.geometry;
    return (move_job){
        g, &inner->task.geometry, phased(&g->rows), phased(&g->cols), type, from, to, back, NULL};
}

static void move_values(const move_job *job, int64_t plain, int64_t phases, int64_t count)
{
    values_copy(job->type, value_at(job->type, job->to, job->back ? plain : phases),
                value_at(job->type, job->from, job->back ? phases : plain), count);
}

/* Copies `runs` runs of `bytes`. A short run is two moves of a fixed size, which may overlap. */
static inline void copy_runs(char *to, int64_t to_step, const char *from, int64_t from_step,
                             int64_t runs, size_t bytes)
{
    for (; runs > 0; runs--, to += to_step, from += from_step) {
        if (bytes < 8 || bytes > 32) {
            memcpy(to, from, bytes);
        } else if (bytes > 16) {
            memcpy(to, from, 16);
            memcpy(to + bytes - 16, from + bytes - 16, 16);
        } else {
            memcpy(to, from, 8);
            memcpy(to + bytes - 8, from + bytes - 8, 8);
        }
    }
}

/* The same for `blocks` whole blocks in a row. */
static void move_blocks(const move_job *job, int64_t plain, int64_t phases, int64_t blocks)
{
    const int64_t run = value_bytes(job->type, job->g->cols.stride * job->g->c),
                  pixel = value_bytes(job->type, job->inner->c);
    copy_runs(value_at(job->type, job->to, job->back ? plain : phases), job->back ? run : pixel,
              value_at(job->type, job->from, job->back ? phases : plain), job->back ? pixel : run,
              blocks, (size_t)run);
}

/* One row of blocks of one image. Channels are [row phase][column phase][channel]. */
static void move_row(const void *shared, int64_t item, int thread)
{
    const move_job *job = shared;
    const conv_geometry *g = job->g, *inner = job->inner;
    const int64_t run = g->cols.stride * g->c, width = g->cols.in * g->c;
    for (int64_t phase = 0; phase < g->rows.stride; phase++) {
        const int64_t row = item % inner->rows.in * g->rows.stride + phase - job->rows.shift;
        const int64_t plain = (item / inner->rows.in * g->rows.in + row) * width;
        const bool real = row >= 0 && row < g->rows.in;
        for (int64_t col = 0; col < inner->cols.in; col++) {
            const int64_t at = (item * inner->cols.in + col) * inner->c + phase * run;
            const int64_t start = col * run - job->cols.shift * g->c, first = max64(start, 0);
            const int64_t count = real ? min64(start + run, width) - first : 0;
            if (real && count == run) {
                const int64_t blocks = (width - start) / run;
                move_blocks(job, plain + start, at, blocks);
                col += blocks - 1;
                continue;
            }
            if (!job->back)
                values_zero(job->type, value_at(job->type, job->to, at), run);
            if (count > 0)
                move_values(job, plain + first, at + first - start, count);
        }
    }
    survey_parts(job->survey, (range){item, item + 1}, inner->rows.in);
}

static void move_filter(const void *shared, int64_t k, int thread)
{
    const move_job *job = shared;
    const conv_geometry *g = job->g, *inner = job->inner;
    const int64_t taps = geometry_taps(g), inner_taps = geometry_taps(inner);
    const float *from = job->from;
    float *to = job->to;
    if (!job->back)
        floats_zero(to + k * inner->c * inner_taps, inner->c * inner_taps);
    for (int64_t tap = 0; tap < taps; tap++) {
        const int64_t r = tap / g->cols.taps + job->rows.lead,
                      s = tap % g->cols.taps + job->cols.lead;
        const int64_t phase = r % g->rows.stride * g->cols.stride + s % g->cols.stride;
        const int64_t at = (k * inner->c + phase * g->c) * inner_taps +
                           r / g->rows.stride * inner->cols.taps + s / g->cols.stride;
        for (int64_t c = 0; c < g->c; c++) {
            const int64_t plain = (k * g->c + c) * taps + tap, phases = at + c * inner_taps;
            to[job->back ? plain : phases] = from[job->back ? phases : plain];
        }
    }
}

/* The scratch is the inner plan's, a slab, and filters: those to pack, or a gradient and its sum.
 */
static int64_t slab_floats(const conv_plan *inner)
{
    return round_up(floats_holding(inner->task.type,
                                   inner->task.geometry.n * geometry_x_size(&inner->task.geometry)),
                    LINE);
}

static int64_t filter_floats(const conv_plan *inner)
{
    return round_up(geometry_w_size(&inner->task.geometry), LINE);
}

static void phases_pack(const conv_plan *plan, const float *w, float *packed, float *scratch)
{
    const conv_plan inner = inner_plan(plan);
    const bool packs = inner.needs.packed_floats > 0;
    float *filters = packs ? scratch + inner.needs.scratch_floats + slab_floats(&inner) : packed;
    const move_job job = move_of(plan, &inner, VALUES_FP32, w, filters, false);
    parallel_for(plan->cpu.threads, job.g->k, move_filter, &job);
    if (packs)
        inner.variant.algorithm->pack(&inner, filters, packed, scratch);
}

/* The same survey, in `room`, for one who starts at this image. */
static const tensor_survey *survey_from(const tensor_survey *survey, int64_t image,
                                        tensor_survey *room)
{
    if (!survey)
        return NULL;
    *room = *survey;
    room->first_image = image;
    return room;
}

static void phases_run(const conv_plan *plan, const conv_call *call, float *scratch)
{
    const conv_plan inner = inner_plan(plan);
    const conv_geometry *g = &plan->task.geometry, *slab = &inner.task.geometry;
    const value_type type = plan->task.type;
    const bool back = is_grad_input(&plan->task);
    float *images = scratch + inner.needs.scratch_floats, *dw = images + slab_floats(&inner);
    for (int64_t first = 0; first < call->n; first += slab->n) {
        const int64_t x = first * geometry_x_size(g), y = first * geometry_y_size(g);
        tensor_survey x_survey, dy_survey;
        const conv_call part = {.n = min64(slab->n, call->n - first),
                                .x = images,
                                .dx = images,
                                .y = call->y ? value_at(type, call->y, y) : NULL,
                                .dy = call->dy ? value_at(type, call->dy, y) : NULL,
                                .bias = call->bias,
                                .packed = call->packed,
                                .dw = dw + (first > 0) * filter_floats(&inner),
                                .dy_survey = survey_from(call->dy_survey, first, &dy_survey)};
        move_job job = back
                           ? move_of(plan, &inner, type, images, value_at(type, call->dx, x), true)
                           : move_of(plan, &inner, type, value_at(type, call->x, x), images, false);
        job.survey = survey_from(call->x_survey, first, &x_survey);
        if (!back)
            parallel_for(plan->cpu.threads, part.n * slab->rows.in, move_row, &job);
        inner.variant.algorithm->run(&inner, &part, scratch);
        if (back)
            parallel_for(plan->cpu.threads, part.n * slab->rows.in, move_row, &job);
        if (plan->task.pass == PLEAT_GRAD_WEIGHT && first > 0)
            sum_arrays(&plan->cpu, part.dw, 1, 0, dw, geometry_w_size(slab), true);
    }
    const move_job job = move_of(plan, &inner, VALUES_FP32, dw, call->dw, true);
    if (plan->task.pass == PLEAT_GRAD_WEIGHT)
        parallel_for(plan->cpu.threads, g->k, move_filter, &job);
}

/* The zeros that fill up the filters reach one pixel of phases further. In the input gradient, such
 * a pixel is `stride` results. */
static conv_rounding rounding_of(const conv_plan *plan, const conv_plan *inner)
{
    const conv_geometry *g = &plan->task.geometry;
    conv_rounding rounding = inner->needs.rounding;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        const bool transposed = is_grad_input(&plan->task);
        const int64_t results = transposed ? g->axes[axis].stride : 1;
        rounding.step[axis] *= results;
        rounding.margin[axis] = (rounding.margin[axis] + 1) * results;
        rounding.shift[axis] = transposed ? phased(&g->axes[axis]).shift : 0;
    }
    return rounding;
}

static conv_needs phases_needs(const conv_plan *plan)
{
    const conv_plan inner = inner_plan(plan);
    const conv_geometry *g = &plan->task.geometry, *slab = &inner.task.geometry;
    const double floats = (double)(g->n * geometry_x_size(slab)),
                 held = (double)floats_holding(plan->task.type, g->n * geometry_x_size(slab));
    const cpu_team *cpu = &plan->cpu;
    const double moving =
        cost_copy(cpu, held) + cost_crossing(cpu, PRICE_SHARED_LINE, held) +
        price(cpu, PRICE_RUN) * floats / (double)(g->cols.stride * g->c) +
        (plan->task.packed_once ? 0 : price(cpu, PRICE_SCALAR) * (double)geometry_w_size(slab));
    return (conv_needs){.packed_floats =
                            inner.needs.packed_floats || plan->task.pass == PLEAT_GRAD_WEIGHT
                                ? inner.needs.packed_floats
                                : filter_floats(&inner),
                        .scratch_floats = inner.needs.scratch_floats + slab_floats(&inner) +
                                          2 * filter_floats(&inner),
                        .cycles = inner.needs.cycles * (double)g->n / (double)slab->n +
                                  cost_shared(cpu, moving, cpu->threads),
                        .multiplies = inner.needs.multiplies * (double)g->n / (double)slab->n,
                        .rounding = rounding_of(plan, &inner)};
}

static const char *phases_decline(const conv_algorithm *base, const conv_task *task)
{
    const conv_geometry *g = &task->geometry;
    if (geometry_has_depth(g))
        return NEEDS_DEPTH_1;
    if (task->layout != LAYOUT_NHWC)
        return NEEDS_NHWC;
    if (g->rows.stride == 1 && g->cols.stride == 1)
        return "it is for strided layers";
    if (g->groups > 1 || g->rows.dilation > 1 || g->cols.dilation > 1)
        return "with a stride it needs one group and a dilation of 1";
    if (g->rows.taps <= g->rows.stride || g->cols.taps <= g->cols.stride ||
        max64(g->rows.taps, g->cols.taps) > 256)
        return "with a stride it needs a filter that is larger than the stride, and at most "
               "256x256";
    const conv_task inner = inner_task(task);
    return base->declines(&inner);
}

static void list_variants(const conv_algorithm *self, const conv_algorithm *base,
                          const conv_task *task, const cpu_team *cpu, variant_list *list)
{
    const conv_task inner = inner_task(task);
    const int first = list->count;
    base->list_variants(&inner, cpu, list);
    for (conv_variant *v = list->items + first; v < list->items + list->count; v++) {
        const conv_variant plain = *v;
        v->algorithm = self;
        snprintf(v->name, sizeof v->name, "%s%s", self->name, plain.name + strlen(base->name));
    }
}

static const char *winograd_declines(const conv_task *task)
{
    return phases_decline(&conv_winograd, task);
}

static const char *fft_declines(const conv_task *task)
{
    return phases_decline(&conv_fft, task);
}

static void winograd_variants(const conv_task *task, const cpu_team *cpu, variant_list *list)
{
    list_variants(&conv_winograd_phases, &conv_winograd, task, cpu, list);
}

static void fft_variants(const conv_task *task, const cpu_team *cpu, variant_list *list)
{
    list_variants(&conv_fft_phases, &conv_fft, task, cpu, list);
}

const conv_algorithm conv_winograd_phases = {
    "winograd-phases", winograd_declines, winograd_variants, phases_needs, phases_pack, phases_run};
const conv_algorithm conv_fft_phases = {"fft-phases", fft_declines, fft_variants,
                                        phases_needs, phases_pack,  phases_run};
