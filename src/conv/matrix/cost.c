/* The cost model of a product of matrices. */
#include "conv/cost.h"

#include <math.h>

#include "conv/matrix/matrix.h"

/* Making the strands of all of one factor, once. */
static double gathering_cost(const conv_plan *plan, const matrix_product *p,
                             const matrix_blocking *b, int side)
{
    const cpu_team *cpu = &plan->cpu;
    const product_side *s = &p->sides[side];
    if (b->in_place[side])
        return 0;
    if (b->affine)
        return cost_vectors(cpu, s->lines.loops[0].a > 1 ? PRICE_STRAND_TURN : PRICE_STRAND_LOAD,
                            (double)(round_up(s->count, b->lanes) *
                                     round_up(p->terms, s->lines.loops[0].a > 1 ? b->lanes : 1)));
    const place_list lines = list_lines(&s->lines, (range){0, 0}, NULL),
                     terms = list_terms(&s->terms, (range){0, 0}, NULL);
    const int64_t width = strand_lines(b, side, b->trios),
                  reach = places_in_reach(&lines, b->lanes);
    double each = price(cpu, PRICE_STRAND_LOAD);
    if (gathers_along(&lines, &terms, b->lanes))
        each = price(cpu, PRICE_STRAND_TURN) * (double)round_up(terms.longest, b->lanes) /
               (double)terms.longest * (0.5 + 0.5 * (double)terms.step);
    else if (!is_close(lines.step) || (lines.longest < s->count && lines.longest % width != 0))
        each *= 0.5 + 0.6 * (double)ceil_div(min64(width, s->count), reach) +
                0.6 * (double)min64(width, lines.longest) / (double)lines.longest;
    else
        each *= 0.5 + 0.5 * (double)lines.step;
    /* Strands that are written past L1 are read from L2 first. */
    each += price(cpu, PRICE_STRAND_BALANCE) *
            cache_misses(cpu, 0, (double)(b->at_once[side] * b->terms));
    return (double)(ceil_div(s->count, width) * p->terms) *
           (each + b->trios * price(cpu, PRICE_STRAND_BALANCE));
}

static double affine_cost(const conv_plan *plan, const matrix_product *p, const matrix_blocking *b)
{
    const product_side *rows = &p->sides[ROWS], *cols = &p->sides[COLUMNS];
    const int64_t run = cols->lines.loops[0].count,
                  width = b->held == COLUMNS ? even_block(run, b->at_once[COLUMNS]) : run;
    const double height = (double)rows->count /
                          (double)max64(ceil_div(rows->count, b->at_once[ROWS]), b->parts[ROWS]),
                 products = (double)rows->count / height * (double)cols->count / (double)width *
                            (double)b->blocks;
    /* The prices of a product are fitted to direct convolution, whose rows are shorter. */
    return 0.94 * products *
           cost_matmul(&plan->cpu, height, width, (double)p->terms / (double)b->blocks, 0);
}

static double multiplying_cost(const conv_plan *plan, const matrix_product *p,
                               const matrix_blocking *b)
{
    const cpu_team *cpu = &plan->cpu;
    const int64_t height = b->kernels->tile_rows[b->trios], cols = p->sides[COLUMNS].count,
                  vectors = ceil_div(cols, b->lanes);
    const double rows = (double)round_up(p->sides[ROWS].count, max64(height / 2, 1)),
                 tiles = ceil(rows / (double)height) * (double)ceil_div(vectors, 2);
    /* A tile of one vector waits for its loads, and one of few rows for its sums. */
    const double sums = rows * ((double)vectors + (double)(vectors % 2) * (b->trios ? 0.7 : 0.1)) *
                        (height < 6 ? 1.25 : 1);
    const double multiply = !b->trios               ? price(cpu, PRICE_STRAND_MULTIPLY)
                            : cpu->has_spare_adders ? price(cpu, PRICE_TRIO)
                                                    : 1.4 * price(cpu, PRICE_STRAND_MULTIPLY);
    const strided_loop run = p->sides[COLUMNS].results.loops[0];
    const bool interleaves = rows_interleave(p);
    const double broken = run.count == cols || run.count % b->lanes == 0
                              ? 0
                              : fmin(2.0 * (double)b->lanes / (double)run.count, 1);
    const double storing =
        run.a > 1 && !interleaves
            ? price(cpu, PRICE_SCALAR) * (double)b->lanes
            : (interleaves + broken * (1 + (double)b->lanes / (double)run.count)) *
                  price(cpu, PRICE_STRAND_TURN);
    return sums * (double)p->terms * multiply +
           (double)b->blocks * (tiles * price(cpu, PRICE_TILE) * (b->trios ? 1.3 : 0.8) +
                                rows * (double)vectors * storing);
}

/* Planes that lie a multiple of L2's way apart share its sets, so a strip that takes more planes
 * than there are ways loses some of what it has fetched. */
static double crowding_cost(const conv_plan *plan, const matrix_product *p,
                            const matrix_blocking *b)
{
    enum { WAY_FLOATS = 16384, WAYS = 16 };
    const product_side *s = &p->sides[b->passing];
    double planes = (double)b->terms;
    for (const strided_loop *loop = s->terms.loops;
         loop < s->terms.loops + 4 && loop->a % WAY_FLOATS != 0; loop++)
        planes /= (double)loop->count;
    const double floats = (double)(s->count * p->terms * b->parts[b->held]);
    return planes > WAYS ? cost_traffic(&plan->cpu, PRICE_SCATTERED, floats * (1 - WAYS / planes),
                                        shared_set(floats))
                         : 0;
}

/* Cores fetch ahead of what they write. Where two share a row of a result that their caches hold,
 * they take lines from each other each time that they pass along it. */
static double rivalry_cost(const conv_plan *plan, const matrix_product *p, const matrix_blocking *b)
{
    enum { LINES_AT_STAKE = 12 };
    const cpu_team *cpu = &plan->cpu;
    const double rows = (double)p->sides[ROWS].count,
                 own = rows * (double)p->sides[COLUMNS].count / cpu->threads;
    if (b->parts[COLUMNS] == 1 || b->slots >= cpu->threads)
        return 0;
    /* Where each core starts on its own rows, they meet only as one helps the other. */
    const double meetings = b->held == COLUMNS && b->parts[ROWS] >= cpu->threads ? 0.3 : 1;
    return meetings * fmax(1 - 2 * cache_misses(cpu, 1, own), 0) *
           cost_crossing(cpu, PRICE_HANDED_LINE,
                         rows * sqrt((double)b->blocks) * LINES_AT_STAKE * LINE *
                             (double)min64(b->parts[COLUMNS], cpu->threads));
}

/* The gaps in dx, and the partial results of dw. */
static double finishing_cost(const conv_plan *plan, const matrix_product *p,
                             const matrix_blocking *b)
{
    const cpu_team *cpu = &plan->cpu;
    const conv_geometry *g = &plan->task.geometry;
    const double moved = (double)gap_values(&plan->task) / 2 +
                         (double)((b->slots - 1 + p->reorders) * geometry_w_size(g)),
                 turned =
                     p->reorders ? (double)(g->k * g->c * round_up(geometry_taps(g), b->lanes)) : 0;
    return moved > 0
               ? cost_shared(cpu,
                             cost_copy(cpu, moved) + cost_vectors(cpu, PRICE_TRANSPOSE, turned),
                             cpu->threads)
               : 0;
}

/* A product that stays in the cores' own caches gains less from even shares than it loses when a
 * task changes hands. Its few tasks are as good as so many times more. */
static int64_t evenness(const cpu_team *cpu, const matrix_product *p, int64_t tasks)
{
    const double rows = (double)p->sides[ROWS].count, cols = (double)p->sides[COLUMNS].count,
                 floats = rows * cols + (rows + cols) * (double)p->terms;
    return tasks % cpu->threads == 0 && cache_misses(cpu, 1, floats / cpu->threads) < 0.4
               ? max64((int64_t)4 * cpu->threads / tasks, 1)
               : 1;
}

double matrix_cycles(const conv_plan *plan, const matrix_product *p, const matrix_blocking *b)
{
    const cpu_team *cpu = &plan->cpu;
    const int64_t tasks = matrix_tasks(b);
    const double terms = (double)p->terms, held = (double)p->sides[b->held].count,
                 passing = (double)p->sides[b->passing].count, results = held * passing,
                 block = (double)(b->at_once[b->held] * b->terms),
                 strips = ceil(passing / (double)b->at_once[b->passing]) *
                          (double)(b->parts[b->held] * b->blocks);
    const working_set of_block =
        private_set(cpu, (b->blocks > b->slots && b->fetches[b->held] ? 1.5 : 1) * block +
                             2 * (double)(b->at_once[b->passing] * b->terms));
    double work =
        (b->affine ? affine_cost : multiplying_cost)(plan, p, b) + strips * price(cpu, PRICE_SPAN) +
        (double)(tasks - 1) * (b->trios ? 1 : 0.6) * price(cpu, PRICE_BARRIER) +
        cache_misses(cpu, 1, of_block.own) * price(cpu, PRICE_SWEPT + 1) * strips * block / LINE +
        cost_tensors(plan, PRICE_SWEPT) + crowding_cost(plan, p, b) +
        cost_traffic(cpu, PRICE_FETCHED, results * (double)(b->blocks - b->slots),
                     private_set(cpu, results * (double)b->slots / (double)tasks + of_block.own)) +
        cost_traffic(cpu, PRICE_SWEPT, (double)tasks * block, filter_set(held * terms));
    /* Many parts of the columns leave each task short runs of the result. */
    if (b->parts[COLUMNS] > cpu->threads)
        work += cost_traffic(cpu, PRICE_SCATTERED,
                             (double)(b->parts[COLUMNS] * 6 * LINE) * (double)p->sides[ROWS].count,
                             shared_set(results));
    work += rivalry_cost(plan, p, b);
    double packing = 0;
    for (int side = 0; side < SIDES; side++) {
        const bool is_filters = p->sides[side].tensor == PLEAT_GRAD_WEIGHT,
                   is_packed = is_filters && b->packs;
        const double floats = (double)p->sides[side].count * terms,
                     again = (double)b->parts[1 - side],
                     gathering = gathering_cost(plan, p, b, side);
        work +=
            again * !is_packed * gathering +
            cost_traffic(cpu, PRICE_FETCHED, floats * (again - !is_filters), shared_set(floats));
        if (is_packed && !plan->task.packed_once)
            packing = cost_shared(cpu, gathering, cpu->threads) +
                      cost_crossing(cpu, PRICE_SHARED_LINE, floats) / 4;
    }
    return packing + cost_shared(cpu, work, tasks * evenness(cpu, p, tasks)) +
           finishing_cost(plan, p, b);
}
