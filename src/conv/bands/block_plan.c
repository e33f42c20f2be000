/* How a block is cut into tasks, and where its constants and its scratch lie. */
#include "base/memory.h"
#include "conv/bands/block.h"
#include "conv/cost.h"

enum {
    CHUNK_CHANNELS = 48,
    STEP_PIXELS = 96,    /* repay the start of a product */
    SMALL_IMAGE = 256,   /* pixels, that are taken in one step */
    WORKER_TASKS = 4,    /* let a faster thread take more */
    ROWS_FOR_A_HALO = 12 /* a strip has so many of its own for each that it shares */
};

bool block_takes_depthwise(const conv_geometry *g)
{
    return geometry_is_depthwise(g) && !geometry_has_depth(g) && g->rows.out > 1 &&
           depthwise_rows_take(&g->rows, &g->cols);
}

static int64_t l2_floats(const cpu_team *cpu)
{
    return cache_bytes(cpu, 1) / (int64_t)sizeof(float);
}

/* The filters stay in L2, and the tensor in between would not. */
static bool suits_one_sweep(const cpu_team *cpu, const conv_geometry *project, int64_t filters)
{
    const int64_t pixels = shape_pixels(geometry_y_shape(project));
    return filters <= l2_floats(cpu) / 3 && pixels > SMALL_IMAGE &&
           pixels * project->c > l2_floats(cpu) / 3;
}

bool block_joins_products(const cpu_team *cpu, const conv_geometry *first,
                          const conv_geometry *second)
{
    return suits_one_sweep(cpu, second, geometry_w_size(first) + geometry_w_size(second));
}

static conv_geometry middle_of(const block_problem *p)
{
    if (p->has[STAGE_DEPTHWISE])
        return p->of[STAGE_DEPTHWISE];
    const conv_geometry *project = &p->of[STAGE_PROJECT];
    conv_geometry g = geometry_of_vectors(project->n, project->c, project->c, project->c);
    g.rows.in = g.rows.out = shape_pixels(geometry_x_shape(project));
    return g;
}

/* Strips cost the rows that both of two must expand, and parts cost short runs of the middle. */
static void share_out(block_plan *plan)
{
    const conv_geometry *g = &plan->middle;
    const bool expands = plan->problem.has[STAGE_EXPAND];
    const int64_t workers = plan->cpu.workers,
                  wanted = ceil_div(workers > 1 ? WORKER_TASKS * workers : 1, g->n),
                  least = ceil_div(workers, g->n),
                  halo = expands ? max64(axis_reach(&g->rows) - g->rows.stride, 0) : 0,
                  most = halo > 0 ? g->rows.in / (ROWS_FOR_A_HALO * halo) : g->rows.out;
    const bool is_small = g->rows.out * g->cols.out <= SMALL_IMAGE && plan->expand.panels >= least;
    plan->strips = is_small ? 1 : max64(min64(most, wanted) / least, 1) * least;
    plan->strips = min64(plan->strips, g->rows.out);
    plan->chunks = expands ? max64(min64(g->c / CHUNK_CHANNELS, plan->expand.panels), 1) : 1;
    if (plan->expand.lanes * WIDEST_PANEL >= CHUNK_CHANNELS && expands)
        plan->chunks = plan->expand.panels;
    if (is_small && !expands)
        plan->chunks = min64(wanted, plan->expand.panels);
    plan->parts = is_small && workers > 1 ? plan->chunks : 1;
    const int64_t rows = ceil_div(g->rows.out, plan->strips);
    plan->step = is_small ? rows : even_block(rows, ceil_div(STEP_PIXELS, g->cols.out));
}

static int64_t filter_floats(const block_plan *plan, block_stage stage)
{
    switch (stage) {
    case STAGE_NORM:
        return block_bias_floats(plan, stage);
    case STAGE_EXPAND:
        return panel_layer_floats(&plan->expand);
    case STAGE_DEPTHWISE:
        return block_bias_floats(plan, stage) * geometry_taps(&plan->middle);
    default:
        return panel_layer_floats(&plan->project.layer);
    }
}

static void lay_out(block_plan *plan)
{
    const bool *has = plan->problem.has;
    for (block_stage s = 0; s < BLOCK_STAGES; s++)
        plan->constants[s + 1] =
            plan->constants[s] + (has[s] && s != STAGE_SQUEEZE && s != STAGE_EXCITE
                                      ? block_bias_floats(plan, s) + filter_floats(plan, s)
                                      : 0);
    const conv_geometry *g = &plan->middle;
    for (int64_t chunk = 0; chunk < plan->chunks; chunk++) {
        const range channels = channels_of_panels(&plan->expand, panels_of_chunk(plan, chunk));
        plan->ring_pixel = max64(plan->ring_pixel, round_up(range_size(channels), LINE));
    }
    plan->ring_rows = min64((plan->step - 1) * g->rows.stride + axis_reach(&g->rows), g->rows.in);
    plan->middle_pixel = odd_lines(g->c);
    const int64_t rings = !has[STAGE_EXPAND] || !has[STAGE_DEPTHWISE] ? 0
                          : plan->step == g->rows.out                 ? 1
                                                                      : plan->chunks,
                  row = g->cols.out * plan->middle_pixel,
                  vectors = has[STAGE_SQUEEZE] ? round_up(g->n * g->c, LINE) : 0;
    const bool keeps_middle = has[STAGE_DEPTHWISE] && has[STAGE_PROJECT] && !plan->projects_at_once;
    plan->at.step = rings * plan->ring_rows * g->cols.in * plan->ring_pixel;
    plan->at.thread = plan->at.step + plan->projects_at_once * plan->step * row;
    plan->at.middle = plan->cpu.threads * plan->at.thread;
    plan->at.sums = plan->at.middle + keeps_middle * g->n * g->rows.out * row;
    plan->at.means = plan->at.sums + has[STAGE_SQUEEZE] * g->n * plan->strips * plan->middle_pixel;
    plan->at.gates = plan->at.means + vectors;
    plan->at.hidden = plan->at.gates + vectors;
    plan->at.project = plan->at.hidden + round_up(g->n * plan->problem.of[STAGE_SQUEEZE].k, LINE);
    plan->at.end = plan->at.project + pointwise_scratch_floats(&plan->cpu, &plan->project);
}

block_plan block_plan_of(const cpu_team *cpu, const block_problem *problem)
{
    const bool *has = problem->has;
    const conv_geometry *expand = &problem->of[STAGE_EXPAND],
                        *project = &problem->of[STAGE_PROJECT];
    block_plan plan = {.problem = *problem, .cpu = *cpu, .middle = middle_of(problem)};
    plan.expand = panel_layer_of(cpu, expand->c, plan.middle.c, 1);
    plan.expand.function = problem->functions[STAGE_EXPAND];
    if (has[STAGE_PROJECT]) {
        plan.project = pointwise_plan_of(cpu, project, has[STAGE_NORM] || has[STAGE_SQUEEZE]);
        plan.project.layer.function = problem->functions[STAGE_PROJECT];
        const int64_t filters = panel_layer_floats(&plan.expand) + geometry_w_size(project);
        plan.projects_at_once = !plan.project.stages &&
                                (!has[STAGE_DEPTHWISE] || suits_one_sweep(cpu, project, filters));
    }
    share_out(&plan);
    if (plan.projects_at_once)
        plan.parts = 1;
    lay_out(&plan);
    return plan;
}

static void pack_depthwise(const block_plan *plan, const float *w, float *packed)
{
    const int64_t taps = geometry_taps(&plan->middle), lanes = plan->expand.lanes,
                  channels = plan->middle.c;
    for (int64_t first = 0; first < channels; first += lanes) {
        transposition t = plain_transposition(min64(lanes, channels - first), taps, taps, lanes);
        t.padded_rows = lanes;
        plan->cpu.kernels->to_lines(&t, w + first * taps, packed + first * taps);
    }
}

void block_pack(const block_plan *plan, block_stage stage, const float *w, float *constants)
{
    float *bias = constants + plan->constants[stage],
          *packed = bias + block_bias_floats(plan, stage);
    const int64_t results = plan->problem.of[stage].k;
    floats_zero(bias + results, packed - bias - results);
    if (stage == STAGE_DEPTHWISE)
        pack_depthwise(plan, w, packed);
    else
        pack_panels(&plan->cpu, stage == STAGE_EXPAND ? &plan->expand : &plan->project.layer, w,
                    packed);
}
