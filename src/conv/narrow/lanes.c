/* Which channels and filters each lane holds. */
#include "conv/narrow/narrow.h"

lane_plan lane_plan_of(const conv_task *task, int64_t lanes, bool is_planar)
{
    const conv_geometry *g = &task->geometry;
    const int64_t tap_floats = is_planar && task->pass != PLEAT_GRAD_WEIGHT ? 1 : lanes;
    lanes = is_planar ? 1 : lanes;
    lane_plan l = {.lanes = lanes,
                   .channels = result_side(task).channels,
                   .source_group = source_side(task).channels / g->groups,
                   .result_group = result_side(task).channels / g->groups,
                   .taps = geometry_taps(g),
                   .is_planar = is_planar};
    /* The largest power of two that divides all three. */
    const int64_t bits = l.source_group | l.result_group | lanes;
    l.turns = bits & -bits;
    l.sheets = l.source_group / l.turns;
    l.vectors = ceil_div(l.channels, lanes);
    l.vector_floats = l.source_group * l.taps * tap_floats;
    l.is_aligned = l.turns == lanes || (l.sheets == 1 && l.result_group == l.turns);
    l.broadcasts = l.turns == lanes && !is_planar && narrow_can_broadcast(task);
    return l;
}

int64_t first_source_channel(const lane_plan *l, int64_t vector)
{
    const int64_t first = first_channel(l, vector);
    return l->source_group == l->result_group && l->source_group == l->turns
               ? first
               : first / l->result_group * l->source_group;
}

/* Writes group * per_group + member * per_member for each lane, where groups count from the first
 * lane's. */
static void number_lanes(const lane_plan *l, int64_t vector, int64_t per_group, int64_t per_member,
                         int32_t numbers[MOST_LANES])
{
    int64_t member = first_channel(l, vector) % l->result_group, group = 0;
    for (int64_t lane = 0; lane < l->lanes; lane++) {
        numbers[lane] = (int32_t)(group * per_group + member * per_member);
        if (++member == l->result_group) {
            member = 0;
            group++;
        }
    }
}

void find_source_channels(const lane_plan *l, int64_t vector, int32_t channels[MOST_LANES])
{
    number_lanes(l, vector, l->source_group, 0, channels);
    for (int64_t lane = 0; lane < l->lanes; lane++)
        channels[lane] += (int32_t)(lane & (l->turns - 1));
}

/* A lane's taps are a plane, as a channel is in NCHW. A group's planes are [k][c]. */
void move_filters(const conv_task *task, const lane_plan *l, const narrow_kernels *kernels,
                  range vectors, float *w, float *packed)
{
    if (l->is_planar) {
        kernels->sum_lanes(packed, w + vectors.first * l->taps, range_size(vectors) * l->taps);
        return;
    }
    void (*const move)(const stage_copy *) =
        task->pass == PLEAT_GRAD_WEIGHT ? kernels->planes_from_stage : kernels->planes_to_stage;
    const int64_t group_planes = l->source_group * l->result_group,
                  per_result = is_grad_input(task) ? 1 : l->source_group;
    const int32_t per_source = is_grad_input(task) ? (int32_t)l->result_group : 1,
                  turns = (int32_t)l->turns;
    int32_t of_result[MOST_LANES] = {0}, planes[MOST_LANES];
    const bool reversed = is_grad_input(task);
    stage_copy copy = {.stage = packed + (reversed ? (l->taps - 1) * l->lanes : 0),
                       .inner = {l->taps, 1, reversed ? -l->lanes : l->lanes},

                       .outer = ONCE,
                       .channel_step = l->taps,
                       .lanes = used_lanes(l)};
    /* A copy takes one turn of every sheet; or all the turns, if they have the same lanes. */
    const int64_t apart = l->broadcasts ? 1 : l->turns;
    copy.middle = (strided_loop){l->source_group / apart, apart * per_source * l->taps,
                                 apart * l->taps * l->lanes};
    if (l->broadcasts)
        join_two_loops(&copy.inner, &copy.middle);
    for (int64_t vector = vectors.first; vector < vectors.end; vector++) {
        if (group_planes == 1) {
            copy.tensor = w + first_channel(l, vector) * l->taps;
            move(&copy);
            copy.stage += l->vector_floats;
            continue;
        }
        number_lanes(l, vector, group_planes, per_result, of_result);
        copy.tensor = w + first_channel(l, vector) / l->result_group * group_planes * l->taps;

        if (l->broadcasts) {
            copy.channels = of_result;
            move(&copy);
        }
        for (int32_t turn = 0; turn < turns && !l->broadcasts; turn++) {
            for (int32_t lane = 0; lane < MOST_LANES; lane++)
                planes[lane] = of_result[lane ^ turn] + (lane & (turns - 1)) * per_source;
            stage_copy of_turn = copy;
            of_turn.channels = planes;
            of_turn.stage += turn * l->taps * l->lanes;
            move(&of_turn);
        }
        copy.stage += l->vector_floats;
    }
}
