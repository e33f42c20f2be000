/* Dealing the taps into parts, and listing the terms of each sum. */
#include "conv/phases/phases.h"

axis_part part_along(const conv_plan *plan, const phasing *p, int axis, int64_t phase,
                     int64_t segment)
{
    const phased_axis *cut = &p->axes[axis];
    const int64_t taps = plan->task.geometry.axes[axis].taps,
                  first = segment * cut->segment_taps * cut->phases + phase;
    axis_part part = {.taps =
                          min64(ceil_div(max64(taps - first, 0), cut->phases), cut->segment_taps),
                      .first_tap = p->backward ? taps - 1 - first : first,
                      .tap_step = p->backward ? -cut->phases : cut->phases,
                      .slot = segment,
                      .source_phase = phase};
    const bool is_short = !p->is_fft && !p->joint && part.taps < cut->segment_taps;
    if (part.taps > 0 || p->joint) {
        part.points = is_short && part.taps == 1 ? 1 : cut->points;
        part.used_points = cut->points - is_short;
    }
    if (p->backward) {
        const int64_t shifted = cut->phases - 1 - phase, late = shifted < cut->late_phases;
        part.result_phase = shifted - cut->late_phases + late * cut->phases;
        part.source_phase = cut->transform ? late : 0;
        part.slot += cut->transform ? 0 : late;
    }
    return part;
}

int64_t count_terms(const conv_plan *plan, const phasing *p)
{
    int64_t terms = 1;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        int64_t along = 0;
        for (int64_t phase = 0; phase < (p->joint ? 1 : p->axes[axis].phases); phase++)
            for (int64_t segment = 0; segment < p->axes[axis].segments; segment++)
                along += part_along(plan, p, axis, phase, segment).used_points;
        terms *= along;
    }
    return terms;
}

/* Parts are counted by the phase of the result, which in the forward pass is one for all. */
static filter_part part_at(const conv_plan *plan, const phasing *p, int64_t index)
{
    filter_part part = {0};
    int64_t outer = index / p->branch_parts, inner = index % p->branch_parts;
    int64_t source_phase = p->source.phase, result_phase = p->result.phase;
    for (int axis = AXIS_W; axis >= AXIS_D; axis--) {
        const phased_axis *cut = &p->axes[axis];
        int64_t *phases = p->backward ? &outer : &inner;
        const int64_t phase = *phases % cut->phases;
        *phases /= cut->phases;
        const axis_part along = part_along(plan, p, axis, phase, inner % cut->segments);
        inner /= cut->segments;
        part.along[axis] = along;
        part.source += along.slot * p->source.slot[axis] + along.source_phase * source_phase;
        part.result += along.result_phase * result_phase;
        source_phase *= p->source.axes[axis].phases;
        result_phase *= p->result.axes[axis].phases;
    }
    return part;
}

/* Appends the terms of a branch at one point: those whose matrices are `fresh` there, or the
 * others.
 */
static offset_pair *list_terms(const phasing *p, const filter_part *parts, int64_t point,
                               bool fresh, offset_pair *terms)
{
    const int64_t across = p->axes[AXIS_W].points, down = p->axes[AXIS_H].points,
                  at[] = {point / across / down, point / across % down, point % across};
    for (const filter_part *part = parts; part < parts + p->branch_parts; part++) {
        int64_t matrix = 0;
        bool used = true, is_first = true;
        for (int axis = 0; axis < SPATIAL_AXES; axis++) {
            const axis_part *along = &part->along[axis];
            used = used && at[axis] < along->used_points;
            is_first = is_first && (along->points > 1 || at[axis] == 0);
            matrix = matrix * along->points + (along->points > 1 ? at[axis] : 0);
        }
        for (int64_t c = 0; used && is_first == fresh && c < p->term_channels; c++)
            *terms++ = (offset_pair){part->source + c * p->source.channel,
                                     (part->matrix + matrix) * p->matrix_floats + c * p->width};
    }
    return terms;
}

static int64_t all_parts(const phasing *p)
{
    return side_phases(&p->result) * p->branch_parts;
}

int64_t part_table_floats(const phasing *p)
{
    const int64_t sums = p->branches * p->points,
                  bytes = all_parts(p) * (int64_t)sizeof(filter_part) +
                          p->branches * (int64_t)sizeof(part_branch) +
                          sums * p->branch_parts * p->term_channels * (int64_t)sizeof(offset_pair) +
                          (2 * sums + 1) * (int64_t)sizeof(int64_t);
    return round_up(bytes / (int64_t)sizeof(float), LINE);
}

part_tables list_parts(const conv_plan *plan, const phasing *p, float *memory)
{
    part_tables t = {.parts = (filter_part *)memory};
    t.branches = (part_branch *)(t.parts + all_parts(p));
    t.terms = (offset_pair *)(t.branches + p->branches);
    t.starts = (int64_t *)(t.terms + p->branches * p->points * p->branch_parts * p->term_channels);
    t.repeats = t.starts + p->branches * p->points + 1;
    offset_pair *end = t.terms;
    for (int64_t phase = 0, first_matrix = 0; phase < side_phases(&p->result); phase++) {
        filter_part *parts = t.parts + phase * p->branch_parts;
        int64_t matrices = 0;
        for (int64_t i = 0; i < p->branch_parts; i++) {
            parts[i] = part_at(plan, p, phase * p->branch_parts + i);
            parts[i].matrix = matrices;
            matrices += parts[i].along[AXIS_D].points * parts[i].along[AXIS_H].points *
                        parts[i].along[AXIS_W].points;
        }
        if (phase >= p->branches)
            continue;
        const range own = {phase * p->branch_parts,
                           p->joint ? all_parts(p) : (phase + 1) * p->branch_parts};
        t.branches[phase] = (part_branch){own, first_matrix, matrices};
        first_matrix += matrices;
        for (int64_t point = 0; point < p->points; point++) {
            t.starts[phase * p->points + point] = end - t.terms;
            end = list_terms(p, parts, point, true, end);
            t.repeats[phase * p->points + point] = end - t.terms;
            end = list_terms(p, parts, point, false, end);
        }
    }
    t.starts[p->branches * p->points] = end - t.terms;
    return t;
}
