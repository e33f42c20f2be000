#include "conv/nchw.h"

#include "base/memory.h"
#include "conv/cost.h"
#include "conv/direct/direct.h"
#include "conv/rounding.h"
#include "conv/sums.h"
#include "tensor/region.h"

/* The size of band, near `wanted`, that wastes least on halos and on tiles of 4 or 6 results. */
static int64_t band_size(int64_t results, int64_t wanted, int64_t multiple, int64_t halo)
{
    enum { TRIES = 12 };
    int64_t best = 0, least = INT64_MAX;
    const int64_t most = ceil_div(wanted + min64(wanted / 8, TRIES / 2), multiple);
    for (int64_t units = most; units > max64(most - TRIES, most / 2); units--) {
        const int64_t size = units * multiple,
                      work =
                          ceil_div(results, size) * (round_up(size, 4) + round_up(size, 6) + halo);
        if (work < least) {
            least = work;
            best = size;
        }
    }
    return best;
}

/* Shortens an axis to about one of `parts` bands, if that makes it any shorter. A band's source
 * includes its padding, so that one plan serves every band. */
static void cut_axis(const conv_task *whole, conv_axis *axis, int64_t parts)
{
    conv_axis a = *axis;
    if (is_grad_input(whole)) {
        a.in = band_size(a.in, ceil_div(a.in, parts), a.stride, axis_reach(&a) - 1);
        a.pad -= floor_div(a.pad + 1 - axis_reach(&a), a.stride) * a.stride;
        a.out = (a.in - 1 + a.pad) / a.stride + 1;
    } else {
        a.out = band_size(a.out, ceil_div(a.out, parts), 1, (axis_reach(&a) - 1) / a.stride);
        a.in = (a.out - 1) * a.stride + axis_reach(&a);
        a.pad = 0;
    }
    if (parts > 1 && (a.in < axis->in || a.out < axis->out))
        *axis = a;
}

static int64_t image_bytes(const conv_geometry *g)
{
    return float_bytes(geometry_x_size(g) + geometry_y_size(g));
}

conv_task nchw_slab_task(const conv_task *whole, int64_t bytes)
{
    conv_task slab = *whole;
    conv_geometry *g = &slab.geometry;
    slab.layout = LAYOUT_NHWC;
    bytes = max64(bytes, 1);
    g->n = even_block(g->n, bytes / image_bytes(g));
    /* Bands much thinner than the filter would be mostly halo; the next axis is cut then. */
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        conv_axis *a = &g->axes[axis];
        const int64_t parts = ceil_div(image_bytes(g), bytes + bytes / 2),
                      thinnest = axis_reach(a) == 1 ? 1 : 4 * axis_reach(a);
        cut_axis(whole, a,
                 axis == AXIS_W ? parts : min64(parts, ceil_div(max64(a->in, a->out), thinnest)));
    }
    if (!geometry_has_depth(g))
        g->planes = UNIT_AXIS;
    return slab;
}

/* A slab should stay in the last cache, but each reads all the filters or writes their gradient,
 * and the gradients of the slabs are added up in a row. */
int64_t nchw_slab_bytes(const conv_task *whole)
{
    const conv_geometry *g = &whole->geometry;
    const bool gradient = whole->pass == PLEAT_GRAD_WEIGHT;
    return clamp64(max64((gradient ? 32 : 8) * float_bytes(geometry_w_size(g)),
                         gradient ? g->n * image_bytes(g) / (LONGEST_GUARDED_SUM / 4) : 0),
                   4 * MIB, LARGEST_SLAB_BYTES);
}

static int64_t x_buffer_floats(const conv_geometry *g)
{
    return round_up(g->n * geometry_x_size(g), LINE);
}

static int64_t y_buffer_floats(const conv_geometry *g)
{
    return round_up(g->n * geometry_y_size(g), LINE);
}

int64_t nchw_buffer_floats(const conv_task *slab)
{
    const conv_geometry *g = &slab->geometry;
    return x_buffer_floats(g) + y_buffer_floats(g) +
           (slab->pass == PLEAT_GRAD_WEIGHT ? round_up(geometry_w_size(g), LINE) : 0);
}

static double whole_cycles(const conv_plan *plan)
{
    const conv_geometry *g = &plan->task.geometry;
    const cpu_team *cpu = &plan->cpu;
    double slabs = (double)plan->whole.geometry.n / (double)g->n, each = plan->needs.cycles;
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        slabs *=
            (double)ceil_div(results_along(&plan->whole, axis), results_along(&plan->task, axis));
    if (slabs > 1 && plan->needs.packed_floats && !plan->task.packed_once) {
        conv_plan packed = *plan;
        packed.task.packed_once = true;
        each = plan->variant.algorithm->needs(&packed).cycles;
    }
    if (plan->task.pass == PLEAT_GRAD_WEIGHT)
        each += cost_shared(cpu, cost_copy(cpu, (double)geometry_w_size(g)), cpu->threads);
    const double floats = (double)(g->n * (geometry_x_size(g) + geometry_y_size(g))),
                 moving = cost_vectors(cpu, PRICE_TRANSPOSE, floats) +
                          cost_traffic(cpu, PRICE_SWEPT, floats, shared_set(floats)) +
                          cost_traffic(cpu, PRICE_SCATTERED, floats, shared_set(slabs * floats));
    return plan->needs.cycles + (slabs - 1) * each +
           slabs * 2 * cost_shared(cpu, moving / 2, 8 * (int64_t)cpu->threads);
}

void nchw_prepare(conv_plan *plan)
{
    plan->cycles = whole_cycles(plan);
    plan->needs.rounding = rounding_of_slabs(plan);
}

/* Moves pixels between a tensor and its slab. Pixels of the slab outside the tensor read as zero.
 */
typedef struct {
    const kernel_table *kernels;
    tensor_side whole, slab;
    int64_t first[BOX_AXES];
    int64_t block; /* pixels of a row that one task moves */
    bool loads;
    float *tensor, *buffer;
    const tensor_survey *survey;
} move_job;

static int64_t image_blocks(const move_job *job)
{
    return job->slab.d * job->slab.h * ceil_div(job->slab.w, job->block);
}

static void move_pixels(const void *shared, int64_t item, int thread)
{
    const move_job *job = shared;
    const tensor_side whole = job->whole, slab = job->slab;
    const int64_t channels = slab.channels, across = ceil_div(slab.w, job->block);
    const int64_t image = item / image_blocks(job), line = item % image_blocks(job) / across,
                  plane = job->first[AXIS_D] + line / slab.h,
                  row = job->first[AXIS_H] + line % slab.h, col = job->first[AXIS_W];
    const range block = block_range(item % across, job->block, slab.w);
    range real = range_overlap(block, (range){-col, whole.w - col});
    if (row < 0 || row >= whole.h || plane < 0 || plane >= whole.d)
        real.end = real.first;
    float *pixels = job->buffer + pixel_offset(slab, image, line, 0);
    if (job->loads && range_size(real) < range_size(block))
        floats_zero(pixels + block.first * channels, range_size(block) * channels);
    if (range_size(real) == 0)
        return;
    const int64_t before = (job->first[BOX_IMAGES] + image) * side_pixels(whole),
                  pixel = (plane * whole.h + row) * whole.w + col + real.first;
    const transposition t =
        plain_transposition(channels, range_size(real), side_pixels(whole), channels);
    float *planar = job->tensor + before * channels + pixel;
    if (!job->loads) {
        job->kernels->from_lines(&t, pixels + real.first * channels, planar);
        return;
    }
    job->kernels->to_lines(&t, planar, pixels + real.first * channels);
    survey_parts(job->survey, (range){before + pixel, before + pixel + range_size(real)},
                 side_pixels(whole));
}

static tensor_side with_longer_rows(tensor_side side)
{
    return (tensor_side){.size = {1, side.d, side.h * side.w}, side.channels};
}

static void move(const conv_plan *plan, int64_t images, move_job job)
{
    /* Whole rows follow each other in both, and count as one long row; then so do whole planes. */
    for (int i = 0; i < 2 && job.slab.w == job.whole.w && job.first[AXIS_W] == 0; i++) {
        job.first[AXIS_W] = job.first[AXIS_H] * job.whole.w;
        job.first[AXIS_H] = job.first[AXIS_D];
        job.first[AXIS_D] = 0;
        job.whole = with_longer_rows(job.whole);
        job.slab = with_longer_rows(job.slab);
    }
    /* Memory is fastest where each channel's run is long. */
    enum { LEAST_PIXELS = 128, MOST_PIXELS = 2048 };
    const int64_t share = images * side_pixels(job.slab) / (4 * (int64_t)plan->cpu.threads);
    job.block = round_up(even_block(job.slab.w, clamp64(share, LEAST_PIXELS, MOST_PIXELS)), LINE);
    parallel_for(plan->cpu.threads, images * image_blocks(&job), move_pixels, &job);
}

/* A band along one axis, and where it starts in x and in y. */
typedef struct {
    conv_axis axis;
    int64_t x, y;
} band;

/* The band of the plan's own size that starts at this result. It may reach outside the image. */
static band filled_band(const conv_plan *plan, int axis, int64_t result)
{
    const conv_axis *whole = &plan->whole.geometry.axes[axis], *a = &plan->task.geometry.axes[axis];
    const int64_t shift = a->pad - whole->pad;
    return is_grad_input(&plan->task) ? (band){*a, result, (result - shift) / whole->stride}
                                      : (band){*a, result * whole->stride + shift, result};
}

/* The band of these results, with only the sources that are inside the image, or the nearest one if
 * none is. The rest becomes its padding. */
static band cropped_band(const conv_plan *plan, int axis, range results)
{
    const conv_task *whole = &plan->whole;
    conv_axis a = whole->geometry.axes[axis];
    if (results_along(whole, axis) == range_size(results) &&
        sources_along(whole, axis) == sources_along(&plan->task, axis))
        return (band){a, 0, 0};
    range sources = sources_of_results(whole, axis, results);
    sources.first = min64(sources.first, sources_along(whole, axis) - 1);
    sources.end = max64(sources.end, sources.first + 1);
    const range x = is_grad_input(whole) ? results : sources,
                y = is_grad_input(whole) ? sources : results;
    a.in = range_size(x);
    a.out = range_size(y);
    a.pad += x.first - y.first * a.stride;
    return (band){a, x.first, y.first};
}

/* Direct convolution takes any size with one plan, so its bands are cropped. The other algorithms
 * multiply their padding in any case, and theirs are filled up with zeros. */
static bool crops(const conv_plan *plan)
{
    return is_plain_direct(plan);
}

static void run_slab(const conv_plan *plan, const conv_call *whole, const result_box *box,
                     bool first, float *scratch)
{
    const conv_geometry *g = &plan->whole.geometry;
    const pleat_pass pass = plan->task.pass;
    conv_geometry slab = plan->task.geometry;
    float *x = scratch, *y = x + x_buffer_floats(&slab), *dw = y + y_buffer_floats(&slab);
    scratch += nchw_buffer_floats(&plan->task);
    const range images = box->along[BOX_IMAGES];
    move_job x_move = {.kernels = plan->cpu.kernels,
                       .whole = x_side(g),
                       .first = {[BOX_IMAGES] = images.first},
                       .loads = pass != PLEAT_GRAD_INPUT,
                       .tensor = pass == PLEAT_GRAD_INPUT ? whole->dx : (float *)whole->x,
                       .buffer = x,
                       .survey = whole->x_survey},
             y_move = {.kernels = plan->cpu.kernels,
                       .whole = y_side(g),
                       .first = {[BOX_IMAGES] = images.first},
                       .loads = pass != PLEAT_FORWARD,
                       .tensor = pass == PLEAT_FORWARD ? whole->y : (float *)whole->dy,
                       .buffer = y,
                       .survey = whole->dy_survey};
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        const band b = crops(plan) ? cropped_band(plan, axis, box->along[axis])
                                   : filled_band(plan, axis, box->along[axis].first);
        slab.axes[axis] = b.axis;
        x_move.first[axis] = b.x;
        y_move.first[axis] = b.y;
    }
    x_move.slab = x_side(&slab);
    y_move.slab = y_side(&slab);
    const conv_call call = {.n = range_size(images),
                            .x = x,
                            .dy = y,
                            .bias = whole->bias,
                            .packed = whole->packed,
                            .y = y,
                            .dx = x,
                            .dw = first ? whole->dw : dw};

    if (x_move.loads)
        move(plan, call.n, x_move);
    if (y_move.loads)
        move(plan, call.n, y_move);
    if (crops(plan))
        direct_run_part(plan, &slab, &call, scratch);
    else
        plan->variant.algorithm->run(plan, &call, scratch);
    if (pass != PLEAT_GRAD_WEIGHT)
        move(plan, call.n, pass == PLEAT_FORWARD ? y_move : x_move);
    else if (!first)
        sum_arrays(&plan->cpu, dw, 1, 0, whole->dw, geometry_w_size(g), true);
}

void nchw_run(const conv_plan *plan, const conv_call *call, result_box box, float *scratch)
{
    const result_box most = all_results(&plan->task, plan->task.geometry.n);
    int64_t counts[BOX_AXES], slabs = 1;
    for (int axis = 0; axis < BOX_AXES; axis++) {
        /* The buffers are sized for bands that start on the first phase of the stride. */
        if (axis < SPATIAL_AXES && is_grad_input(&plan->task))
            box.along[axis].first -= box.along[axis].first % plan->whole.geometry.axes[axis].stride;
        counts[axis] = ceil_div(range_size(box.along[axis]), most.along[axis].end);
        slabs *= counts[axis];
    }
    for (int64_t index = 0; index < slabs; index++) {
        static const int innermost_first[BOX_AXES] = {AXIS_W, AXIS_H, AXIS_D, BOX_IMAGES};
        result_box part;
        for (int64_t i = 0, rest = index; i < BOX_AXES; i++) {
            const int axis = innermost_first[i];
            const int64_t size = most.along[axis].end,
                          first = box.along[axis].first + rest % counts[axis] * size;
            part.along[axis] = (range){first, min64(first + size, box.along[axis].end)};
            rest /= counts[axis];
        }
        run_slab(plan, call, &part, index == 0, scratch);
    }
}
