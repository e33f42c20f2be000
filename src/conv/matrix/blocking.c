/* Cutting a product of matrices into tasks, blocks and strips. */
#include "conv/matrix/matrix.h"

enum {
    NEAR_FLOATS = 1 << 16, /* a matrix with no more for each thread is likely in its L2 */
    STRIP_FLOATS = 6144,
    MOST_STRIP_LINES = 512,
    MOST_PARTIAL_FLOATS = 4 << 20,
    MOST_TURNS = 16, /* tasks for each thread */
};

/* Waking another thread takes as long as some thousands of vector operations. */
static int64_t worthwhile_workers(const conv_plan *plan, const matrix_product *p)
{
    const double rows = (double)p->sides[ROWS].count + 4,
                 cols = (double)p->sides[COLUMNS].count + LINE,
                 vectors = rows * cols * (double)(p->terms + 4) / (double)plan->cpu.kernels->lanes;
    return vectors < 1e4 * plan->cpu.workers ? max64((int64_t)(vectors / 1e4), 1)
                                             : plan->cpu.workers;
}

/* Cores differ in speed, so each should get several tasks. But a task starts with nothing fetched.
 */
static int64_t wanted_tasks(const matrix_product *p, int64_t workers)
{
    const double least_multiplies = 2.5e7, rows = (double)p->sides[ROWS].count + LINE,
                 cols = (double)p->sides[COLUMNS].count + LINE,
                 turns = rows * cols * (double)p->terms / least_multiplies / (double)workers;
    return workers == 1 ? 1
                        : workers * (turns < MOST_TURNS ? max64((int64_t)turns, 1) : MOST_TURNS);
}

/* Partial results cost memory and a last sum, but then no block is gathered twice. */
static int64_t slot_count(const conv_plan *plan, const matrix_product *p, const matrix_blocking *b,
                          int64_t workers)
{
    enum { CHEAP_TERMS = 1024 }; /* of a slot whose share of the last sum takes little time */
    if (plan->task.pass != PLEAT_GRAD_WEIGHT)
        return 1;
    const int64_t parts = b->parts[b->held],
                  unit = workers / greatest_common_divisor(workers, parts),
                  needed = min64(unit, p->terms / max64(p->sides[b->passing].count, 64)),
                  cheap = min64(ceil_div(wanted_tasks(p, workers), parts), p->terms / CHEAP_TERMS),
                  room = MOST_PARTIAL_FLOATS / geometry_w_size(&plan->task.geometry);
    int64_t slots = clamp64(min64(max64(needed, cheap), room), 1, b->blocks);
    slots -= slots > unit ? slots % unit : 0;
    return plan->task.guarded ? max64(slots, ceil_div(b->blocks, LONGEST_GUARDED_SUM - b->terms))
                              : slots;
}

/* Each cut of one side has the other gathered again, so the longer parts are cut first. But cores
 * that share the rows of a result in their caches fight over its lines; see cost.c. */
static int side_to_cut(const matrix_product *p, const matrix_blocking *b, int64_t workers)
{
    enum { RIVALRY_TERMS = 640, LEAST_ROWS = 24 };
    const int64_t rows = p->sides[ROWS].count, cols = p->sides[COLUMNS].count;
    const bool fights =
        rows * cols <= 4 * workers * NEAR_FLOATS && rows > LEAST_ROWS * (b->parts[ROWS] + 1);
    const double weight = fights ? 1 + RIVALRY_TERMS / (double)p->terms : 1;
    const double lean =
        weight * (double)(rows * b->parts[COLUMNS]) - (double)(cols * b->parts[ROWS]);
    return lean == 0 ? b->passing : lean > 0 ? ROWS : COLUMNS;
}

static void cut_into_tasks(const conv_plan *plan, const matrix_product *p, int64_t workers,
                           matrix_blocking *b)
{
    /* Lines of a task, to make up for reading the held factor again, and for gathering it again. */
    enum { LEAST_LINES = 96, LEAST_GATHERING_LINES = 768, LEAST_SHARERS = 3 };
    const int held = b->held, passing = b->passing;
    int64_t units[SIDES];
    for (int side = 0; side < SIDES; side++)
        units[side] = ceil_div(p->sides[side].count, b->unit[side]);
    b->parts[held] = ceil_div(units[held], ceil_div(plan->variant.knobs[KNOB_HELD], b->unit[held]));
    b->parts[passing] = 1;
    b->slots = slot_count(plan, p, b, workers);
    while (matrix_tasks(b) % workers != 0 && matrix_tasks(b) < 4 * workers) {
        const int side = side_to_cut(p, b, workers);
        if (b->parts[side] == units[side])
            break;
        b->parts[side]++;
    }
    const bool has_filters = plan->task.pass != PLEAT_GRAD_WEIGHT,
               holds_filters = has_filters && !b->affine && filters_side(p) == held;
    const int64_t least = holds_filters ? LEAST_LINES : LEAST_GATHERING_LINES;
    b->parts[passing] *= max64(min64(wanted_tasks(p, workers) / matrix_tasks(b),
                                     p->sides[passing].count / least / b->parts[passing]),
                               1);
    b->packs = has_filters && !b->affine &&
               (plan->task.packed_once || b->parts[1 - filters_side(p)] >= LEAST_SHARERS);
    b->at_once[held] = ceil_div(units[held], b->parts[held]) * b->unit[held];
}

/* A strip across memory takes at least two cache lines of each term. Where few lines are held,
 * memory is the limit, and it serves the planes of NCHW best in longer runs than L1 has room for.
 */
static int64_t strip_lines(const matrix_product *p, const matrix_blocking *b)
{
    enum {
        L2_STRIP_FLOATS = 4 * STRIP_FLOATS,
        FEW_LINES = 128,
        LONG_PLANE = 8192,
        LEAST_TERMS = 32
    };
    if (b->affine && b->passing == ROWS)
        return b->unit[ROWS] * clamp64(L2_STRIP_FLOATS / b->terms / b->unit[ROWS], 8, 64);
    const product_side *s = &p->sides[b->passing];
    const bool is_across = s->lines.loops[0].a <= 2,
               is_long = is_across && s->count >= LONG_PLANE && b->at_once[b->held] <= FEW_LINES;
    const int64_t unit = b->affine ? b->panel : b->unit[b->passing],
                  lines = is_long ? L2_STRIP_FLOATS / max64(b->terms, LEAST_TERMS)
                                  : min64(STRIP_FLOATS / b->terms, MOST_STRIP_LINES);
    return unit * max64(lines / unit, is_across ? ceil_div(FETCHED_FLOATS, unit) : 1);
}

/* A factor is worth copying if its lines are needed often, and would fight over a few cache sets.
 */
static bool stays_in_place(const matrix_product *p, const matrix_blocking *b, int side)
{
    enum { L1_FLOATS = 8192, PAGE_FLOATS = 1024, FEW_LINES = 256 };
    const int64_t line_step = p->sides[side].lines.loops[0].a,
                  step = p->sides[side].terms.loops[0].a;
    if (line_step > 1)
        return side == ROWS;
    const int64_t users = p->sides[1 - side].count;
    const bool suits_l1 =
        step <= 2 * b->panel || b->terms * min64(step & -step, PAGE_FLOATS) <= L1_FLOATS;
    if (side == COLUMNS && step % b->lanes != 0)
        return users <= 2 * b->unit[ROWS];
    return suits_l1 ||
           users <= ((step & -step) <= 2 * b->panel ? FEW_LINES : 2 * b->unit[1 - side]);
}

matrix_blocking matrix_blocking_of(const conv_plan *plan, const matrix_product *p, bool trios)
{
    const int64_t *knobs = plan->variant.knobs, workers = worthwhile_workers(plan, p);
    matrix_blocking b = {.kernels = strands_kernels_for(plan->cpu.kernels),
                         .lanes = plan->cpu.kernels->lanes,
                         .panel = plan->cpu.kernels->panel,
                         .trios = trios,
                         .affine = knobs[KNOB_KIND] & AFFINE,
                         .held = knobs[KNOB_KIND] & COLUMNS_HELD ? COLUMNS : ROWS};
    b.passing = 1 - b.held;
    b.terms = min64(round_up(even_block(p->terms, knobs[KNOB_TERMS]), LINE), p->terms);
    b.blocks = ceil_div(p->terms, b.terms);
    b.unit[ROWS] = b.affine ? plan->cpu.kernels->tile_rows : strand_lines(&b, ROWS, trios);
    b.unit[COLUMNS] = 2 * b.lanes;
    cut_into_tasks(plan, p, workers, &b);
    b.at_once[b.passing] = strip_lines(p, &b);
    for (int side = 0; side < SIDES; side++) {
        b.in_place[side] = b.affine && stays_in_place(p, &b, side);
        b.fetches[side] = p->sides[side].count * p->terms > NEAR_FLOATS * workers;
    }
    b.fetches[RESULT] = p->sides[ROWS].count * p->sides[COLUMNS].count > NEAR_FLOATS * workers;
    return b;
}
