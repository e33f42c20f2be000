/* The scratch of a run: the tables, each thread's workbench, a swept block, and partial gradients.
 */
#include <math.h>

#include "conv/ending.h"
#include "conv/filters.h"
#include "conv/phases/phases.h"

/* In floats from the start of a workbench. */
typedef struct {
    int64_t taps, matrices, list, rows, block, end;
} workbench_layout;

static int64_t row_floats(const phasing *p, const staged_side *side)
{
    const phased_axis *across = &p->axes[AXIS_W];
    const int64_t pixels = (side->row_slots - 1) * across->step + side->axes[AXIS_W].span;
    return across->transform && !side->unstaged ? round_up(pixels * side->slot[AXIS_W], LINE) : 0;
}

static int64_t list_floats(int64_t pairs)
{
    return round_up((pairs + SPARE_ROWS) * (int64_t)(sizeof(offset_pair) / sizeof(float)), LINE);
}

static int64_t block_floats(const phasing *p)
{
    return p->source.floats + p->result.floats;
}

static workbench_layout layout_of(const conv_plan *plan, const phasing *p)
{
    const bool gradient = plan->task.pass == PLEAT_GRAD_WEIGHT;
    workbench_layout l = {.taps = max64(row_floats(p, &p->source), row_floats(p, &p->result))};
    l.matrices = l.taps + geometry_taps(&plan->task.geometry) * p->matrix_floats;
    l.list = l.matrices + (p->swept   ? p->branch_matrices * p->matrix_floats
                           : gradient ? packed_matrix_floats(p)
                                      : 0);
    l.rows = l.list + LINE + list_floats(box_tiles(p->batch));
    l.block = l.rows + (gradient ? list_floats(p->branch_parts * p->chunk) : 0);
    l.end = l.block + (p->swept ? 0 : block_floats(p));
    return l;
}

int64_t phases_scratch(const conv_plan *plan, const phasing *p)
{
    const conv_geometry *g = &plan->task.geometry;
    const int64_t partials =
        plan->task.pass == PLEAT_GRAD_WEIGHT
            ? phases_partials(plan, p, g->n) + (p->swept ? 0 : plan->cpu.threads)
            : 1;
    return part_table_floats(p) + plan->cpu.threads * layout_of(plan, p).end +
           (p->swept ? block_floats(p) : 0) + (partials - 1) * partial_gradient_floats(g);
}

/* Whether the last kernel that the results go through writes whole cache lines, and only once. */
static bool writes_lines(const conv_plan *plan, const phasing *p)
{
    const staged_side *side = &p->result;
    const side_axis *across = &side->axes[AXIS_W];
    if (p->result.in_place)
        return p->chunks == 1 && p->panel % LINE == 0 && side->channels % LINE == 0;
    if (plan->cpu.kernels->lanes < LINE || side->channels % LINE != 0)
        return false;
    const int64_t tile = across->span * across->stride;
    const bool whole_rows = side->row_slots == p->tiles[AXIS_W],
               whole_lines =
                   side->row_slots * tile % LINE == 0 && p->batch[AXIS_W] * tile % LINE == 0;
    return side->unstaged || side->for_norm ||
           (side->tensor.channel > 1 && across->extent % LINE == 0 &&
            (whole_rows || (whole_lines && across->origin == 0)));
}

/* Nothing fetches the lines of a result that is written in place, so half the usual size will do.
 */
static bool streams(const conv_plan *plan, const phasing *p, const conv_call *call)
{
    return call && !has_ending(call) && plan->task.pass != PLEAT_GRAD_WEIGHT &&
           plan->variant.knobs[KNOB_TENSOR_GROUPS] <= 1 && writes_lines(plan, p) &&
           worth_streaming(VALUES_FP32, call_result(&plan->task, call),
                           (1 + p->result.in_place) * call->n * p->result.tensor.image / LINE,
                           LINE);
}

void phases_start(phases_job *job, const conv_plan *plan, const conv_call *call, float *scratch)
{
    job->plan = plan;
    job->call = call;
    job->p = phasing_of(plan);
    job->stream = streams(plan, &job->p, call);
    job->kernels = phases_kernels_for(plan->cpu.kernels, plan->task.type);
    job->tables = list_parts(plan, &job->p, scratch);
    const workbench_layout l = layout_of(plan, &job->p);
    float *threads = scratch + part_table_floats(&job->p),
          *block = threads + plan->cpu.threads * l.end;
    job->thread_floats = l.end;
    job->partials = block + (job->p.swept ? block_floats(&job->p) : 0);
    block = job->p.swept ? block : threads + l.block;
    job->first_bench = (workbench){.row = threads,
                                   .taps = threads + l.taps,
                                   .matrices = threads + l.matrices,
                                   .list = (tile_list *)(threads + l.list),
                                   .rows = (offset_pair *)(threads + l.rows),
                                   .sources = block,
                                   .results = block + job->p.source.floats};
    for (int thread = 0; thread < plan->cpu.threads; thread++)
        phases_workbench(job, thread).list->sizes[AXIS_W] = 0;
    for (int axis = 0; job->p.is_fft && axis < SPATIAL_AXES; axis++) {
        const line_transform *fft = job->p.axes[axis].transform;
        for (int64_t j = 0; fft && j < fft->size / 2; j++) {
            job->turns[2 * j] = (float)cos(M_PI * (double)j / fft->size);
            job->turns[2 * j + 1] = (float)sin(M_PI * (double)j / fft->size);
        }
    }
}

workbench phases_workbench(const phases_job *job, int thread)
{
    const workbench *first = &job->first_bench;
    const int64_t own = thread * job->thread_floats, block = job->p.swept ? 0 : own;
    return (workbench){first->row + own,
                       first->taps + own,
                       first->matrices + own,
                       (tile_list *)((float *)first->list + own),
                       (offset_pair *)((float *)first->rows + own),
                       first->sources + block,
                       first->results + block};
}
