/* The cost model of direct convolution's forward pass and input gradient. */
#include "conv/cost.h"

#include <math.h>

#include "conv/direct/direct.h"
#include "tensor/span.h"

/* The spans along one axis of all the patches of an image: those of one result, which lie at its
 * edges, and the longer ones. */
typedef struct {
    double spans, results, taps; /* taps: of all those results */
} span_class;

static void classify_spans(const conv_task *task, const conv_axis *axis, int64_t size,
                           int64_t block, span_class classes[2])
{
    classes[0] = classes[1] = (span_class){0};
    for (span s = {0}; span_next(axis, is_grad_input(task), (range){0, size}, &s);) {
        span_class *alike = &classes[s.count > 1];
        const int64_t last = s.dst + (s.count - 1) * s.dst_step;
        alike->spans += (double)min64(last / block - s.dst / block + 1, s.count);
        alike->results += (double)s.count;
        alike->taps += (double)(s.count * s.taps);
    }
}

/* The products of one image, for one block of sources of one group; see cover_box. */
static double image_cost(const conv_plan *plan, const direct_blocking *b)
{
    const conv_task *task = &plan->task;
    const conv_geometry *g = &task->geometry;
    const cpu_team *cpu = &plan->cpu;
    span_class classes[SPATIAL_AXES][2];
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        classify_spans(task, &g->axes[axis], b->grid.whole.size[axis], b->grid.size[axis],
                       classes[axis]);
    const double sources = (double)(b->sources * operands_per_float(plan->variant.operands)) /
                           (double)b->source_blocks;
    const bool taps_join =
        !is_grad_input(task) && b->source_blocks == 1 && g->groups == 1 && g->cols.dilation == 1;
    const bool rows_join =
        geometry_taps(g) == 1 && g->planes.stride * g->rows.stride * g->cols.stride == 1;
    double cost = 0;
    for (int i = 0; i < 8; i++) {
        const span_class *z = &classes[AXIS_D][i / 4], *y = &classes[AXIS_H][i / 2 % 2],
                         *x = &classes[AXIS_W][i % 2];
        const double boxes = z->spans * y->spans * x->spans,
                     results = z->results * y->results * x->results;
        if (boxes == 0)
            continue;
        const double width = x->results / x->spans, images = (double)b->grid.images,
                     longest = fmax(width, fmax(y->results / y->spans, z->results / z->spans)),
                     taps = z->taps * y->taps * x->taps / results;
        double along = width < (double)cpu->kernels->tile_rows ? longest : width;
        if (rows_join || results == boxes)
            along = results / boxes * images;
        const double loops = taps_join && x->taps > 0 ? taps * x->results / x->taps : taps;
        cost += results / along *
                    cost_product(plan, along, b->results, taps * sources, loops > 1 ? loops : 0) +
                boxes * (double)b->panels_per_group *
                    (price(cpu, PRICE_SPAN) / images + price(cpu, PRICE_CALL));
    }
    return cost;
}

/* What one patch reads again: its sources for each part of the panels, its results for each block
 * of sources, and all the filters. */
static double patch_traffic(const conv_plan *plan, const direct_blocking *b, double packed)
{
    const conv_task *task = &plan->task;
    const conv_geometry *g = &task->geometry;
    const cpu_team *cpu = &plan->cpu;
    const double row =
        (double)(most_sources(task, &g->cols, b->grid.cols) * b->sources * g->groups);
    const double source = (double)(most_source_pixels(task, &b->grid) * b->sources * g->groups);
    const double result = (double)(grid_pixels(&b->grid) * b->grid.whole.c);
    if (b->depthwise)
        return cost_traffic(
                   cpu, PRICE_AWAITED, source * (double)g->rows.taps,
                   private_set(cpu, row * (double)(g->planes.taps * g->rows.taps) + packed)) +
               (is_grad_input(task) && g->cols.stride > 1
                    ? cost_vectors(cpu, PRICE_COLUMNWISE_SUM, result)
                    : 0);

    const double blocks = (double)b->source_blocks, parts = (double)b->panel_parts;
    const bool held = b->tile.order == FILTERS_STAY;
    const working_set tensors = shared_set((double)patch_count(&b->grid, g->n) * (source + result));
    const working_set of_block =
        private_set(cpu, (source + packed / parts) / blocks + result / parts);
    const working_set of_patch =
        held ? of_block : private_set(cpu, source + (packed + result) / parts);
    working_set of_filters = of_patch;
    if (b->result_blocks == 1 && !held)
        of_filters.all = of_patch.own + packed;
    /* Results that are written a panel at a time are not in the order of memory. */
    const bool by_panel = b->panels > 1 && plan->variant.knobs[KNOB_KIND] != PIXELS_OUTSIDE;
    return cost_traffic(cpu, PRICE_FETCHED, packed, of_filters) +
           cost_traffic(cpu, PRICE_SUMMED, result * (blocks - 1), held ? tensors : of_block) +
           cost_traffic(cpu, PRICE_FETCHED, source / (double)g->groups * (parts - 1),
                        b->result_blocks > 1 ? tensors : shared_set(of_patch.all)) +
           by_panel *
               cost_traffic(cpu, PRICE_SCATTERED, 0.5 * result * LINE / (double)b->width, tensors);
}

/* The share of x and y that is not fetched ahead: the source of each run's first patch, and in a
 * depthwise layer some of the rows that a stride brings in. */
static double cold_share(const conv_plan *plan, const direct_blocking *b)
{
    const conv_geometry *g = &plan->task.geometry;
    if (b->depthwise)
        return g->rows.stride > 1 ? 0.2 : 0;
    const double x = (double)geometry_x_size(g), y = (double)geometry_y_size(g);
    return (double)b->runs / (double)patch_count(&b->grid, g->n) *
           (is_grad_input(&plan->task) ? y : x) / (x + y);
}

double direct_cycles(const conv_plan *plan, const direct_blocking *b, double packed)
{
    const conv_geometry *g = &plan->task.geometry;
    const cpu_team *cpu = &plan->cpu;
    const int64_t patches = patch_count(&b->grid, g->n), tasks = patches * b->panel_parts;
    const double work =
        (double)(g->n * b->source_blocks * (b->depthwise ? 1 : g->groups)) * image_cost(plan, b) +
        (double)tasks * (price(cpu, PRICE_SPAN) + cost_pairing(cpu, 2 * (double)b->copy_floats)) +
        (double)patches * patch_traffic(plan, b, packed) + cost_tensors(plan, PRICE_SWEPT) +
        cold_share(plan, b) * cost_tensors(plan, PRICE_COLD);
    if (plan->task.packed_once)
        return cost_shared(cpu, work + cost_traffic(cpu, PRICE_FETCHED, packed, filter_set(packed)),
                           tasks);
    const double packing = cost_gathering(plan, multiplies_bf16(plan) ? 2 * packed : packed) +
                           cost_traffic(cpu, PRICE_SWEPT, packed, shared_set(packed));
    return cost_shared(cpu, work, tasks) + cost_shared(cpu, packing, b->panels) +
           cost_crossing(cpu, PRICE_SHARED_LINE, packed) /
               (double)min64(b->panel_parts, cpu->threads);
}
