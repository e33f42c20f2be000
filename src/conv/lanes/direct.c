/* Direct convolution of a block of lanes, on the KCRS filters just as they are. */
#include "conv/cost.h"
#include "conv/lanes/lanes.h"
#include "tensor/span.h"

static void forward(const block_job *job, const float *x, float *y)
{
    const conv_geometry *g = &job->plan->task.geometry;
    const int64_t sources = g->c / g->groups, results = g->k / g->groups, taps = geometry_taps(g);
    for (int64_t group = 0; group < g->groups; group++) {
        matmul m = {
            .rows = results,
            .cols = job->y.row,
            .inner = {g->cols.taps, 1, g->cols.dilation * LANE_IMAGES},
            .middle = {g->rows.taps, g->cols.taps, g->rows.dilation * job->x.row},
            .outer = {sources, taps, job->x.plane},
            .a = job->call->packed + group * results * sources * taps,
            .b = x + group * sources * job->x.plane,
            .c = y + group * results * job->y.plane,
            .a_row = sources * taps,
            .c_row = job->y.plane,
            .repeat = {g->rows.out - 1, 0, g->rows.stride * job->x.row, job->y.row},
            .row_bias = job->call->bias ? job->call->bias + group * results : NULL,
            .relu = job->plan->task.relu,
        };
        matmul_join_loops(&m);
        job->plan->cpu.kernels->matmul(&m);
    }
}

/* Each row of dx gathers from its rows of dy, and each column of taps adds to it at its own shift.
 * Nothing is spent on the zeros that a padded dy would have. */
static void grad_input(const block_job *job, const float *dy, float *dx)
{
    const conv_geometry *g = &job->plan->task.geometry;
    const int64_t sources = g->k / g->groups, results = g->c / g->groups, taps = geometry_taps(g);
    for (span rows = {0}; span_next(&g->rows, true, (range){0, g->rows.in}, &rows);) {
        for (int64_t i = 0; i < rows.count * g->groups && rows.taps > 0; i++) {
            const int64_t row = i % rows.count, group = i / rows.count;
            matmul m = {
                .rows = results,
                .cols = job->y.row,
                .inner = {sources, results * taps, job->y.plane},
                .middle = {rows.taps, rows.tap_step * g->cols.taps, rows.src_tap * job->y.row},
                .outer = ONCE,
                .a = job->call->packed + group * sources * results * taps + rows.tap * g->cols.taps,
                .b = dy + group * sources * job->y.plane + (rows.src + row) * job->y.row,
                .c = dx + group * results * job->x.plane +
                     (job->x.top + rows.dst + row * rows.dst_step) * job->x.row,
                .a_row = taps,
                .c_row = job->x.plane,
                .repeat = {g->cols.taps - 1, 1, 0, g->cols.dilation * LANE_IMAGES},
                .accumulate = true,
            };
            matmul_join_loops(&m);
            job->plan->cpu.kernels->matmul(&m);
        }
    }
}

static void grad_weight(const block_job *job, const float *x, const float *dy, float *dw,
                        bool accumulate)
{
    const conv_geometry *g = &job->plan->task.geometry;
    const int64_t sources = g->c / g->groups, results = g->k / g->groups,
                  filter = sources * geometry_taps(g);
    int32_t *offsets = (int32_t *)job->scratch;
    list_tap_offsets(g, sources, g->rows.taps, job->x.plane, job->x.row, offsets);
    for (int64_t group = 0; group < g->groups; group++) {
        const dot_products d = {
            .rows = results,
            .cols = filter,
            .length = job->y.row,
            .runs = {g->rows.out, job->y.row, g->rows.stride * job->x.row},
            .a = dy + group * results * job->y.plane,
            .b = x + group * sources * job->x.plane,
            .c = dw + group * results * filter,
            .a_row = job->y.plane,
            .c_row = filter,
            .b_offsets = offsets,
            .accumulate = accumulate,
        };
        job->plan->cpu.kernels->dot_products(&d);
    }
}

static void run(const conv_plan *plan, const conv_call *call, float *scratch)
{
    static const lanes_method method = {forward, grad_input, grad_weight};
    lanes_run(plan, &method, call, scratch);
}

static conv_needs needs(const conv_plan *plan)
{
    const conv_geometry *g = &plan->task.geometry;
    const int64_t sources = g->c / g->groups, results = g->k / g->groups,
                  row = g->cols.out * LANE_IMAGES;
    const int64_t filter = sources * geometry_taps(g);
    double cycles = (double)(g->groups * g->rows.out);
    if (plan->task.pass == PLEAT_GRAD_INPUT)
        cycles *= (double)g->cols.taps * cost_matmul(&plan->cpu, (double)sources, row,
                                                     (double)(results * g->rows.taps),
                                                     (double)g->rows.taps);
    else if (plan->task.pass == PLEAT_FORWARD)
        cycles *= cost_matmul(&plan->cpu, (double)results, row, (double)filter,
                              (double)(sources * g->rows.taps));
    else
        cycles =
            (double)g->groups * cost_dot_products(&plan->cpu, results, filter, g->rows.out * row);
    /* Each row of results passes over all the filters. */
    const double filters = (double)geometry_w_size(g);
    cycles +=
        cost_traffic(&plan->cpu, PRICE_AWAITED, filters * (double)g->rows.out, shared_set(filters));
    return lanes_needs(plan, (conv_needs){.scratch_floats = filter, .cycles = cycles});
}

static void list_variants(const conv_task *task, const cpu_team *cpu, variant_list *list)
{
    variant_add(list, &conv_direct_lanes, (int64_t[KNOBS]){0}, "%d", LANE_IMAGES);
}

static const char *declines(const conv_task *task)
{
    const conv_geometry *g = &task->geometry;
    if (geometry_has_depth(g))
        return NEEDS_DEPTH_1;
    const int64_t terms = task->pass == PLEAT_GRAD_WEIGHT
                              ? g->rows.out * g->cols.out
                              : source_side(task).channels / g->groups * geometry_taps(g);
    /* In the lane layout there is nothing else, and the sums of such small networks are short. */
    return task->guarded && task->layout != LAYOUT_LANES && terms > LONGEST_GUARDED_SUM
               ? "its sums would be too long to be accurate"
               : lanes_declines(task);
}

const conv_algorithm conv_direct_lanes = {"direct-lanes", declines, list_variants,
                                          needs,          NULL,     run};
