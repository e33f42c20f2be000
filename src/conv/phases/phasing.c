/* The sizes of tiles, of blocks of them, of what is staged, and of the filters' pieces. */
#include "conv/phases/phasing.h"

const line_transform *line_transforms(const cpu_team *cpu, bool is_fft)
{
    const phases_kernels *kernels = phases_kernels_for(cpu->kernels, VALUES_FP32);
    return is_fft ? kernels->fft : kernels->winograd;
}

bool phases_use_fft(const conv_algorithm *algorithm)
{
    return algorithm == &conv_fft_phases || algorithm == &conv_fft_line;
}

/* The L2 that is usual beside this width of vector. A plan's bits must not depend on the real one.
 */
static int64_t l2_floats(const conv_plan *plan)
{
    return 16 * KIB * max64(plan->cpu.kernels->lanes, 8);
}

static phased_axis cut_taps(const conv_plan *plan, const phasing *p, int axis)
{
    const conv_axis *a = &plan->task.geometry.axes[axis];
    const int64_t size = plan->variant.knobs[KNOB_KIND] >> 8 * axis & 0xff,
                  taps = taps_of_a_phase(a);
    phased_axis cut = {.points = 1,
                       .step = 1,
                       .phases = a->stride,
                       .segments = taps,
                       .segment_taps = 1,
                       .spacing = a->taps > 1 ? a->dilation : 1};
    if (size == 0) {
        /* Direct sums can step through the sources as they are. */
        if (!p->backward) {
            cut.phases = 1;
            cut.segments = a->taps;
        }
        return cut;
    }
    cut.transform = line_transforms(&plan->cpu, p->is_fft);
    while (cut.transform->size != size)
        cut.transform++;
    const bool in_segments = p->is_fft && 4 * taps > 3 * size;
    cut.points = cut.transform->points;
    cut.segment_taps = in_segments ? size / 2 : taps;
    cut.segments = ceil_div(taps, cut.segment_taps);
    cut.step = in_segments ? size / 2 : size - taps + 1;
    return cut;
}

static void place_forward(const conv_axis *a, phasing *p, int axis)
{
    const phased_axis *cut = &p->axes[axis];
    p->source.axes[axis] = (side_axis){.extent = a->in,
                                       .origin = -a->pad,
                                       .stride = cut->phases,
                                       .phases = cut->phases,
                                       .advance = a->stride / cut->phases};
    p->result.axes[axis] = (side_axis){.extent = a->out, .stride = 1, .phases = 1};
}

/* All phases read the same sources if the results start `shift` pixels early. Where that would take
 * many more tiles, some phases read a second copy of the sources, one pixel on. */
static void place_backward(const conv_axis *a, phasing *p, int axis)
{
    phased_axis *cut = &p->axes[axis];
    const int64_t before = a->pad - (a->taps - 1) * cut->spacing - 1,
                  whole = floor_div(before, a->stride), shift = before - whole * a->stride,
                  tile = cut->step * a->stride;
    const bool wasteful = 12 * ceil_div(a->in + shift, tile) > 13 * ceil_div(a->in, tile);
    cut->late_phases = !p->joint && (wasteful || !cut->transform) ? shift : 0;
    p->source.axes[axis] = (side_axis){.extent = a->out,
                                       .origin = whole + 1,
                                       .stride = 1,
                                       .phases = 1 + (cut->late_phases && cut->transform),
                                       .advance = 1,
                                       .halo = cut->late_phases && !cut->transform};
    p->result.axes[axis] = (side_axis){.extent = a->in,
                                       .origin = cut->late_phases - shift,
                                       .stride = a->stride,
                                       .phases = a->stride};
}

static void lay_out_axes(const conv_plan *plan, phasing *p)
{
    const conv_geometry *g = &plan->task.geometry;
    p->tiles[AXIS_IMAGES] = g->n;
    p->points = p->branch_parts = 1;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        phased_axis *cut = &p->axes[axis];
        side_axis *source = &p->source.axes[axis], *result = &p->result.axes[axis];
        *cut = cut_taps(plan, p, axis);
        (p->backward ? place_backward : place_forward)(&g->axes[axis], p, axis);
        source->span = cut->transform ? cut->transform->size : 1;
        source->halo += cut->segments - 1;
        result->span = cut->step;
        result->advance = 1;
        cut->sub_images = min64(cut->spacing, result->extent);
        p->tiles[axis] =
            ceil_div(result->extent - result->origin, cut->step * result->stride * cut->spacing);
        p->tiles[AXIS_IMAGES] *= cut->sub_images;
        p->points *= cut->points;
        p->branch_parts *= cut->segments * (p->backward ? 1 : cut->phases);
    }
    p->branches = p->joint ? 1 : side_phases(&p->result);
}

/* Grows a box to at most `most` tiles, along whichever axis has the most overhead to spread: a
 * halo, or along W the start of a row. Without any, that goes in the order of memory. */
static void grow_box(const phasing *p, const int64_t limits[BOX_AXES], int64_t most, bool has_halo,
                     int64_t sizes[BOX_AXES])
{
    /* In NCHW a row starts in every plane. */
    const double row_pixels =
        max64(p->source.tensor.channel, p->result.tensor.channel) > 1 ? 256 : 32;
    double overheads[BOX_AXES] = {1e-6, 1e-3, row_pixels / (double)p->axes[AXIS_W].step, 1e-9};
    for (int axis = 0; axis < BOX_AXES; axis++)
        sizes[axis] = 1;
    for (int axis = 0; has_halo && axis < SPATIAL_AXES; axis++) {
        const side_axis *a = &p->source.axes[axis];
        overheads[axis] += (double)max64(a->halo + 1 - a->advance, 0) / (double)a->advance;
    }
    for (int open = BOX_AXES; open > 0;) {
        int best = 0;
        for (int axis = 1; axis < BOX_AXES; axis++)
            if (overheads[axis] * (double)sizes[best] > overheads[best] * (double)sizes[axis])
                best = axis;
        const int64_t room = most / (box_tiles(sizes) / sizes[best]);
        int64_t size = even_block(limits[best], has_halo ? min64(2 * sizes[best] + 1, room) : room);
        /* Batches of one shape share their list. */
        while (!has_halo && best != AXIS_W && limits[best] % size != 0)
            size--;
        if (size > sizes[best]) {
            sizes[best] = size;
        } else {
            overheads[best] = 0;
            open--;
        }
    }
}

static void lay_out_boxes(const conv_plan *plan, phasing *p)
{
    enum {
        L1_FLOATS = 6 * KIB,
        LEAST_BATCH = 32,
        LEAST_TRANSPOSED_BATCH = 96,
        LONGEST_BATCH = 512
    };
    const int64_t shared = ceil_div(box_tiles(p->tiles), p->swept ? 1 : plan->cpu.workers);
    grow_box(p, p->tiles, min64(plan->variant.knobs[KNOB_TILES], shared), true, p->block);
    memcpy(p->batch, p->block, sizeof p->batch);
    /* Results that are written in place need not wait in L1. */
    const int64_t floats =
        (p->result.in_place && !is_grad_weight(&plan->task) ? 4 : 1) * (int64_t)L1_FLOATS;
    if (p->is_direct)
        grow_box(p, p->block,
                 clamp64(floats / p->result.channels,
                         p->result.tensor.channel > 1 ? LEAST_TRANSPOSED_BATCH : LEAST_BATCH,
                         LONGEST_BATCH),
                 false, p->batch);
}

/* Whether kernels for floats can take the tensor's pixels as they are. */
static bool fills_vectors(const conv_plan *plan, const staged_side *side)
{
    return plan->task.type == VALUES_FP32 && side->tensor.channel == 1 &&
           side->channels % plan->cpu.kernels->lanes == 0;
}

/* Rows are moved from the top down, and a lone row from left to right. */
static int64_t pixels_ahead(const phasing *p, const staged_side *side)
{
    enum { VALUES_AHEAD = 2048, PLANE_VALUES_AHEAD = 4 * LINE };
    const int64_t *steps = side->tensor.along, pixel = steps[AXIS_W] * p->axes[AXIS_W].spacing;
    if (side->axes[AXIS_H].extent > 1)
        return max64(steps[AXIS_H] * p->axes[AXIS_H].spacing, LINE);
    if (side->tensor.channel > 1)
        return PLANE_VALUES_AHEAD;
    return max64(ceil_div(VALUES_AHEAD, side->channels),
                 p->axes[AXIS_W].step * side->axes[AXIS_W].stride) *
           pixel;
}

/* `phase_lanes`: each phase starts on a vector. */
static void lay_out_side(const conv_plan *plan, const phasing *p, const int64_t box[BOX_AXES],
                         bool phase_lanes, staged_side *side)
{
    enum { ROW_FLOATS = 4096, ALIASING_FLOATS = 8 * LINE };
    const int64_t lanes = plan->cpu.kernels->lanes,
                  slots = slots_for(&side->axes[AXIS_W], box[AXIS_W]);
    if (side->in_place) {
        memcpy(side->slot, side->tensor.along, sizeof side->tensor.along);
        side->slot[AXIS_IMAGES] = side->tensor.image;
        side->channel = 1;
        return;
    }
    side->channel = side->by_plane ? slots : 1;
    side->phase = round_up(side->channels * side->channel, phase_lanes ? lanes : 1);
    int64_t pixel = side_phases(side) * side->phase;
    if (p->axes[AXIS_W].transform || (p->joint && side == &p->result))
        pixel = round_up(pixel, lanes);
    /* The weight gradient walks from slot to slot, which must not share a few cache sets. */
    if (is_grad_weight(&plan->task) && !side->by_plane && pixel % ALIASING_FLOATS == 0)
        pixel += LINE;
    side->slot[AXIS_W] = side->by_plane ? 1 : pixel;
    side->slot[AXIS_H] = round_up(side->by_plane ? pixel : slots * pixel, LINE);
    side->slot[AXIS_D] = slots_for(&side->axes[AXIS_H], box[AXIS_H]) * side->slot[AXIS_H];
    side->slot[AXIS_IMAGES] = slots_for(&side->axes[AXIS_D], box[AXIS_D]) * side->slot[AXIS_D];
    side->point = odd_lines(box[AXIS_IMAGES] * side->slot[AXIS_IMAGES]);
    side->floats = p->points * side->point;
    side->row_slots = slots;
    side->ahead = pixels_ahead(p, side);
    if (p->axes[AXIS_W].transform) {
        side->unstaged = fills_vectors(plan, side) && !side->for_norm;
        /* A transposition wants whole rows, or else a few vectors of each channel. */
        const bool planes = side->tensor.channel > 1;
        const int64_t step = p->axes[AXIS_W].step,
                      pixels = max64(ROW_FLOATS / pixel,
                                     planes ? (int64_t)3 * LINE / side->axes[AXIS_W].stride : 1);
        if (!planes || slots * step > 2 * pixels)
            side->row_slots = even_block(slots, ceil_div(pixels, step));
    }
}

static void lay_out_sides(const conv_plan *plan, phasing *p)
{

    p->source.by_plane = plan->task.layout == LAYOUT_NCHW && !p->axes[AXIS_W].transform &&
                         !p->dots && p->source.channels < LINE;
    lay_out_side(plan, p, p->block, p->dots, &p->source);
    lay_out_side(plan, p, p->batch, !p->dots && !p->joint, &p->result);
    p->spills = p->source.floats + p->result.floats > l2_floats(plan) * 3 / 4 && !p->is_direct;
    p->queues_pixels = !p->swept && !p->spills && plan->variant.knobs[KNOB_TENSOR_GROUPS] <= 1;
}

static void count_matrices(const conv_plan *plan, phasing *p)
{
    p->matrices = p->branch_matrices = 1;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        const phased_axis *cut = &p->axes[axis];
        int64_t all = 0, of_first = 0;
        for (int64_t phase = 0; phase < (p->joint ? 1 : cut->phases); phase++) {
            for (int64_t segment = 0; segment < cut->segments; segment++)
                all += part_along(plan, p, axis, phase, segment).points;
            of_first = phase == 0 || !p->backward ? all : of_first;
        }
        p->matrices *= all;
        p->branch_matrices *= of_first;
    }
}

/* The most sources of a piece. Its sums must stay accurate, and swept, it must stay in L2. */
static int64_t longest_chunk(const conv_plan *plan, const phasing *p)
{
    enum { USUAL_SUM = 256, LONGEST_SUM = 1024 };
    const int64_t lanes = plan->cpu.kernels->lanes;
    int64_t most = (p->dots ? USUAL_SUM * lanes : USUAL_SUM) /
                   (is_grad_weight(&plan->task) ? 1 : p->branch_parts);
    if (amplifies_most(p) && !is_grad_weight(&plan->task))
        most = DELICATE_SUM / p->branch_parts;
    if (p->swept)
        most = min64(most, l2_floats(plan) * 5 / 8 / (p->branch_matrices * p->panel));
    return most >= LINE ? most / LINE * LINE
           : p->dots    ? LINE
                        : clamp64(LONGEST_SUM / p->branch_parts, 1, LINE);
}

static void lay_out_pieces(const conv_plan *plan, phasing *p)
{
    const kernel_table *kernels = plan->cpu.kernels;
    const int64_t results = branch_results(p), sources = p->source.channels;
    count_matrices(plan, p);
    int64_t widest = kernels->panel;
    /* Swept, a panel is all that a thread has to itself. */
    if (p->swept && !is_grad_weight(&plan->task))
        widest = clamp64(round_up(results / plan->cpu.workers, kernels->lanes), 2 * kernels->lanes,
                         widest);
    /* Each register tile fetches one line of a panel, and a gradient of few rows has few tiles. */
    if (is_grad_weight(&plan->task) && p->result.in_place && results > widest &&
        p->branch_parts * sources <= 2 * kernels->tile_rows)
        widest = 2 * kernels->lanes;
    p->panel = p->dots ? results
                       : round_up(p->joint ? results : even_block(results, widest), kernels->lanes);
    p->panels = ceil_div(results, p->panel);
    const int64_t most = longest_chunk(plan, p);
    p->chunk = min64(round_up(even_block(sources, most), most % LINE ? 1 : LINE), sources);
    p->chunks = ceil_div(sources, p->chunk);
    p->term_channels =
        sources <= THIN_CHANNELS && p->chunks == 1 && !p->dots && !is_grad_weight(&plan->task)
            ? sources
            : 1;
    p->width = p->dots ? round_up(p->chunk, kernels->lanes) : p->panel;
    p->matrix_floats = odd_lines((p->dots ? results : p->chunk) * p->width);
}

static staged_side side_of(const conv_plan *plan, tensor_side side)
{
    const int64_t channels = side.channels;
    side.channels *= max64(plan->variant.knobs[KNOB_TENSOR_GROUPS], 1);
    /* One channel is the same in both layouts. */
    return (staged_side){
        .channels = channels,
        .tensor = steps_of_side(side, side.channels > 1 ? plan->task.layout : LAYOUT_NHWC)};
}

/* Direct sums need not stage results that fill their vectors, nor sources without a window. */
static void choose_in_place(const conv_plan *plan, phasing *p, int64_t strides)
{
    const conv_geometry *g = &plan->task.geometry;
    bool pointwise = strides == 1;
    for (const conv_axis *a = g->axes; a < g->axes + SPATIAL_AXES; a++)
        pointwise = pointwise && a->taps == 1 && a->in == a->out;
    p->result.in_place =
        !p->result.for_norm && (!p->backward || strides == 1) && fills_vectors(plan, &p->result);
    p->source.in_place = pointwise && !p->source.for_norm && plan->task.type == VALUES_FP32 &&
                         p->source.tensor.channel == 1 &&
                         (!p->dots || fills_vectors(plan, &p->source));
}

phasing phasing_of(const conv_plan *plan)
{
    enum { MOST_JOINT_RESULTS = 256 };
    const conv_task *task = &plan->task;
    const conv_geometry *g = &task->geometry;
    const int64_t lanes = plan->cpu.kernels->lanes,
                  strides = g->planes.stride * g->rows.stride * g->cols.stride;
    phasing p = {.is_fft = phases_use_fft(plan->variant.algorithm),
                 .is_direct = plan->variant.knobs[KNOB_KIND] == 0,
                 .swept = plan->variant.knobs[KNOB_SWEPT]};
    /* The weight gradient's lanes hold the results, so those had better be the many channels. */
    p.backward =
        is_grad_weight(task) ? strides == 1 && g->k < min64(g->c, lanes) : is_grad_input(task);
    p.source = side_of(plan, p.backward ? y_side(g) : x_side(g));
    p.result = side_of(plan, p.backward ? x_side(g) : y_side(g));
    const int64_t results = p.result.channels, phased = results * (p.backward ? strides : 1);
    p.dots = !is_grad_weight(task) && results <= min64(THIN_CHANNELS, lanes - 1) &&
             p.source.channels > results && (p.is_direct || 2 * phased <= lanes);
    /* Joint phases multiply zeros, which would spread a NaN where no guard looks for it. */
    p.joint = !p.dots && !p.is_direct && phased > results && results < lanes &&
              phased <= MOST_JOINT_RESULTS;
    const bool is_whole = plan->variant.knobs[KNOB_TENSOR_GROUPS] <= 1;
    p.source.for_norm = is_whole && may_take_deferred(task);
    p.result.for_norm = is_whole && may_gather_moments(task) && !p.swept;
    if (p.is_direct)
        choose_in_place(plan, &p, strides);
    lay_out_axes(plan, &p);
    lay_out_boxes(plan, &p);
    lay_out_sides(plan, &p);
    lay_out_pieces(plan, &p);
    return p;
}
