/* Winograd convolution of a block of lanes, down the rows only. With few channels, a transform in
 * both directions would cost more than it saves; here the taps along a row join the channels, and
 * keep each point's sum long enough to repay it.
 *
 * This is not on the driver of conv/tiled, whose vectors hold channels and would be mostly empty.
 * Here the filters and the pixels swap places in each product, the weight gradient is dot products,
 * and the input gradient is the transpose of the forward pass, which multiplies no padding. */
#include "base/memory.h"
#include "conv/cost.h"
#include "conv/lanes/lanes.h"
#include "conv/rounding.h"
#include "kernels/lane_rows.h"

/* Transformed filters are [point][k][c][s]. A strip is `step` rows of y; transformed, it is
 * [point][channel][strip][row of pixels]. */
typedef struct {
    const strip_transform *transform;
    const lane_filter *along; /* the kernels for a row's taps; NULL where general products do it */
    int64_t step, strips, together; /* strips that the weight gradient sums at once */
    int64_t filter, filter_point;   /* floats of one filter at a point, and of all */
    int64_t x_plane, x_point, y_plane, y_point;
    int64_t columns; /* of y, that the forward pass finishes while they are in L1 */
} strip_layout;

static strip_layout layout_of(const conv_plan *plan, const block_shape *x, const block_shape *y)
{
    enum { L1_FLOATS = 4096, L2_FLOATS = 64 * 1024, LONG_SUM = 320 };
    const conv_geometry *g = &plan->task.geometry;
    const kernel_table *kernels = plan->cpu.kernels;
    strip_layout l = {.transform = &kernels->winograd_strips[plan->variant.knobs[KNOB_KIND]],
                      .together = 1,
                      .columns = y->row};
    const int64_t size = l.transform->size;
    l.along = g->cols.dilation == 1 ? lane_filter_for(kernels, g->cols.taps) : NULL;
    l.step = size - l.transform->taps + 1;
    l.strips = ceil_div(g->rows.out, l.step);
    if (plan->task.pass == PLEAT_GRAD_WEIGHT)
        l.together = even_block(
            l.strips, min64(L2_FLOATS / (size * g->k * y->row), ceil_div(LONG_SUM, y->row)));
    if (plan->task.pass == PLEAT_FORWARD)
        l.columns =
            round_up(even_block(y->row, L1_FLOATS / (size * g->k)), max64(kernels->panel, LINE));
    l.filter = g->c * g->cols.taps;
    l.filter_point = round_up(g->k * l.filter, LINE);
    l.x_plane = odd_lines(l.together * x->row);
    l.y_plane = odd_lines(l.together * l.columns);
    l.x_point = odd_lines(g->c * l.x_plane);
    l.y_point = odd_lines(g->k * l.y_plane);
    return l;
}

/* Between KCRS and [r][k][c][s], whose rows the transforms run down. */
static void regroup_filters(const conv_geometry *g, int64_t row, const float *w, float *rows,
                            float *dw, bool accumulate)
{
    const int64_t taps = g->cols.taps;
    for (int64_t filter = 0, at = 0; filter < g->k * g->c; filter++) {
        for (int64_t r = 0; r < g->rows.taps; r++) {
            float *staged = rows + r * row + filter * taps;
            for (int64_t s = 0; s < taps; s++, at++) {
                if (w)
                    staged[s] = w[at];
                else
                    dw[at] = staged[s] + (accumulate ? dw[at] : 0);
            }
        }
    }
}

static strip_view filter_view(const strip_layout *l)
{
    return (strip_view){.planes = 1,
                        .cols = l->filter_point,
                        .rows = l->transform->taps,
                        .row = l->filter_point,
                        .point = l->filter_point};
}

static void pack(const conv_plan *plan, const float *w, float *packed, float *scratch)
{
    const block_shape x = x_block(&plan->task), y = y_block(&plan->task);
    const strip_layout l = layout_of(plan, &x, &y);
    const strip_view view = filter_view(&l);
    regroup_filters(&plan->task.geometry, l.filter_point, w, packed, NULL, false);
    l.transform->filter(&view, packed, packed);
}

static strip_view x_view(const block_job *job, const strip_layout *l, int64_t strip)
{
    return (strip_view){job->x.side.channels, job->x.row, job->x.rows - strip * l->step,
                        job->x.row,           l->x_point, job->x.plane,
                        l->x_plane,           NULL,       false};
}

static strip_view y_view(const block_job *job, const strip_layout *l, int64_t strip)
{
    return (strip_view){job->y.side.channels, job->y.row,      job->y.rows - strip * l->step,
                        job->y.row,           l->y_point,      job->y.plane,
                        l->y_plane,           job->call->bias, job->plan->task.relu};
}

static lane_rows rows_of(const block_job *job, const strip_layout *l, int64_t floats)
{
    const conv_geometry *g = &job->plan->task.geometry;
    return (lane_rows){g->c, g->k, floats / LANE_IMAGES, l->x_plane, l->y_plane};
}

/* At all points, for `floats` of a row of y. */
static void correlate_points(const block_job *job, const strip_layout *l, int64_t floats,
                             const float *x_points, float *y_points)
{
    const conv_geometry *g = &job->plan->task.geometry;
    if (l->along) {
        const lane_rows rows = rows_of(job, l, floats);
        for (int64_t point = 0; point < l->transform->size; point++)
            l->along->correlate(&rows, job->call->packed + point * l->filter_point,
                                x_points + point * l->x_point, y_points + point * l->y_point);
        return;
    }
    const matmul m = {
        .rows = g->k,
        .cols = floats,
        .inner = {g->cols.taps, 1, g->cols.dilation * LANE_IMAGES},
        .middle = {g->c, g->cols.taps, l->x_plane},
        .outer = ONCE,
        .a = job->call->packed,
        .b = x_points,
        .c = y_points,
        .a_row = l->filter,
        .c_row = l->y_plane,
        .repeat = {l->transform->size - 1, l->filter_point, l->x_point, l->y_point},
    };
    job->plan->cpu.kernels->matmul(&m);
}

static void forward(const block_job *job, const float *x, float *y)
{
    const strip_layout l = layout_of(job->plan, &job->x, &job->y);
    float *x_points = job->scratch, *y_points = x_points + l.transform->size * l.x_point;
    for (int64_t strip = 0; strip < l.strips; strip++) {
        const strip_view in = x_view(job, &l, strip);
        strip_view out = y_view(job, &l, strip);
        l.transform->data(&in, x + strip * l.step * job->x.row, x_points);
        for (int64_t col = 0; col < job->y.row; col += l.columns) {
            out.cols = min64(l.columns, job->y.row - col);
            correlate_points(job, &l, out.cols, x_points + col, y_points);
            l.transform->output(&out, y_points, y + strip * l.step * job->y.row + col);
        }
    }
}

static void grad_input(const block_job *job, const float *dy, float *dx)
{
    const conv_geometry *g = &job->plan->task.geometry;
    const strip_layout l = layout_of(job->plan, &job->x, &job->y);
    float *x_points = job->scratch, *y_points = x_points + l.transform->size * l.x_point;
    const lane_rows rows = rows_of(job, &l, job->y.row);
    for (int64_t strip = 0; strip < l.strips; strip++) {
        const strip_view in = y_view(job, &l, strip), out = x_view(job, &l, strip);
        l.transform->spread(&in, dy + strip * l.step * job->y.row, y_points);
        for (int64_t point = 0; point < l.transform->size; point++) {
            if (l.along) {
                l.along->spread(&rows, job->call->packed + point * l.filter_point,
                                y_points + point * l.y_point, x_points + point * l.x_point);
                continue;
            }
            const matmul m = {
                .rows = g->c,
                .cols = job->y.row,
                .inner = {g->k, l.filter, l.y_plane},
                .middle = ONCE,
                .outer = ONCE,
                .a = job->call->packed + point * l.filter_point,
                .b = y_points + point * l.y_point,
                .c = x_points + point * l.x_point,
                .a_row = g->cols.taps,
                .c_row = l.x_plane,
                .repeat = {g->cols.taps - 1, 1, 0, g->cols.dilation * LANE_IMAGES},
                .accumulate = true,
            };
            floats_zero(m.c, l.x_point);
            job->plan->cpu.kernels->matmul(&m);
        }
        l.transform->collect(&out, x_points, dx + strip * l.step * job->x.row);
    }
}

static void grad_weight(const block_job *job, const float *x, const float *dy, float *dw,
                        bool accumulate)
{
    const conv_geometry *g = &job->plan->task.geometry;
    const strip_layout l = layout_of(job->plan, &job->x, &job->y);
    const int64_t size = l.transform->size;
    float *x_points = job->scratch, *y_points = x_points + size * l.x_point,
          *sums = y_points + size * l.y_point;
    int32_t *offsets = (int32_t *)(sums + size * l.filter_point);
    list_tap_offsets(g, g->c, 1, l.x_plane, 0, offsets);
    const lane_rows rows = rows_of(job, &l, job->y.row);
    floats_zero(sums, size * l.filter_point);
    for (int64_t first = 0; first < l.strips; first += l.together) {
        const int64_t count = min64(l.together, l.strips - first);
        for (int64_t i = 0; i < count; i++) {
            const strip_view inputs = x_view(job, &l, first + i),
                             gradients = y_view(job, &l, first + i);
            l.transform->data(&inputs, x + (first + i) * l.step * job->x.row,
                              x_points + i * job->x.row);
            l.transform->gradient(&gradients, dy + (first + i) * l.step * job->y.row,
                                  y_points + i * job->y.row);
        }
        for (int64_t point = 0; point < size; point++) {
            if (l.along) {
                l.along->add_gradient(&rows, count, x_points + point * l.x_point,
                                      y_points + point * l.y_point, sums + point * l.filter_point);
                continue;
            }
            const dot_products d = {
                .rows = g->k,
                .cols = l.filter,
                .length = job->y.row,
                .runs = {count, job->y.row, job->x.row},
                .a = y_points + point * l.y_point,
                .b = x_points + point * l.x_point,
                .c = sums + point * l.filter_point,
                .a_row = l.y_plane,
                .c_row = l.filter,
                .b_offsets = offsets,
                .accumulate = true,
            };
            job->plan->cpu.kernels->dot_products(&d);
        }
    }
    const strip_view view = filter_view(&l);
    l.transform->weights(&view, sums, sums);
    regroup_filters(g, l.filter_point, NULL, sums, dw, accumulate);
}

static void run(const conv_plan *plan, const conv_call *call, float *scratch)
{
    static const lanes_method method = {forward, grad_input, grad_weight};
    lanes_run(plan, &method, call, scratch);
}

/* The input gradient's strips are those of dy, and overlap in dx. */
static conv_rounding rounding_of(const conv_plan *plan, const strip_layout *l)
{
    const bool overlap = is_grad_input(&plan->task);
    return (conv_rounding){
        .step = {1, overlap ? 1 : l->step, 1},
        .grows_outward = true,
        .margin = {[AXIS_H] = overlap ? l->step - 1 : 0},
        .error = transform_error(plan, (transform_shape){{[AXIS_H] = l->transform->size},
                                                         false,
                                                         source_side(&plan->task).channels *
                                                             plan->task.geometry.cols.taps})};
}

static conv_needs needs(const conv_plan *plan)
{
    const conv_geometry *g = &plan->task.geometry;
    const cpu_team *cpu = &plan->cpu;
    const block_shape x = x_block(&plan->task), y = y_block(&plan->task);
    const strip_layout l = layout_of(plan, &x, &y);
    const int64_t size = l.transform->size, filters = size * l.filter_point;
    const double values = (double)(g->c * x.row + g->k * y.row);
    double point = cost_vectors(cpu, PRICE_WINOGRAD_LANES, values) +
                   (size > 8 ? cost_vectors(cpu, PRICE_WINOGRAD_LONG, values) : 0);
    if (plan->task.pass == PLEAT_FORWARD)
        point += cost_matmul(cpu, (double)g->k, y.row, (double)l.filter, (double)g->c);
    else if (plan->task.pass == PLEAT_GRAD_INPUT)
        point += (double)g->cols.taps * cost_matmul(cpu, (double)g->c, y.row, (double)g->k, 0);
    else
        point += cost_dot_products(cpu, g->k, l.filter, l.together * y.row) / (double)l.together;
    return lanes_needs(
        plan, (conv_needs){.packed_floats = plan->task.pass == PLEAT_GRAD_WEIGHT ? 0 : filters,
                           .scratch_floats = size * (l.x_point + l.y_point) + filters + l.filter,
                           .cycles = point * (double)(size * l.strips) +
                                     price(cpu, PRICE_SCALAR) * (double)geometry_w_size(g),
                           .multiplies = (double)(g->n * g->cols.out * size * l.strips) *
                                         (double)(g->k * l.filter),
                           .rounding = rounding_of(plan, &l)});
}

static const char *declines(const conv_task *task)
{
    const conv_geometry *g = &task->geometry;
    if (geometry_has_depth(g))
        return NEEDS_DEPTH_1;
    if (g->rows.taps != 3 && g->rows.taps != 5)
        return "it needs a filter 3 or 5 rows high";
    if (g->rows.stride != 1 || g->rows.dilation != 1 || g->groups != 1)
        return "it needs a stride and a vertical dilation of 1, and one group";
    return lanes_declines(task);
}

static void list_variants(const conv_task *task, const cpu_team *cpu, variant_list *list)
{
    const strip_transform *transforms = cpu->kernels->winograd_strips;
    for (int64_t i = 0; transforms[i].size; i++)
        if (transforms[i].taps == task->geometry.rows.taps)
            variant_add(list, &conv_winograd_lanes, (int64_t[KNOBS]){[KNOB_KIND] = i}, "f%d",
                        transforms[i].size - transforms[i].taps + 1);
}

const conv_algorithm conv_winograd_lanes = {
    "winograd-lanes", declines, list_variants, needs, pack, run};
