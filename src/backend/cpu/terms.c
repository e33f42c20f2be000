/* The two innermost loops are the columns and rows of a kernel's block. A task makes one block of
 * results. If it folds, its terms pass through L1; runs of them are folded in floats, and the runs
 * in doubles, so that the error of a sum does not grow with its length. */
#include "backend/cpu/terms.h"

#include <math.h>

enum { COLS, ROWS };
enum { PIECE_VALUES = 8192, FOLDED_VALUES = 2048, RUN_ROWS = 64 };

typedef struct {
    const term_loops *sweep;
    const terms_kernels *kernels;
    int64_t pieces[TERM_LOOPS]; /* indices of each loop in one block */
    int64_t folded_blocks;      /* for each block of results */
    bool folds;
} terms_job;

/* Moves *b on to block `index` among those of the folded loops, or among those of the others. */
static void locate_block(const terms_job *job, bool folded, int64_t index, term_block *b)
{
    for (int i = 0; i < TERM_LOOPS; i++) {
        const term_loop *loop = &job->sweep->loops[i];
        if (loop->size == 1 || is_folded(loop) != folded)
            continue;
        const int64_t blocks = ceil_div(loop->size, job->pieces[i]);
        const range own = block_range(index % blocks, job->pieces[i], loop->size);
        index /= blocks;
        for (int j = 0; j < TERM_ARRAYS; j++)
            b->arrays[j].start =
                value_at(job->sweep->types[j], b->arrays[j].start, own.first * loop->steps[j]);
        if (i <= ROWS)
            *(i == COLS ? &b->cols : &b->rows) = range_size(own);
    }
}

/* Moves the totals of a run into the doubles, and starts the next. */
static void end_run(fold_kind fold, float *run, double *totals, int64_t count)
{
    const float empty = empty_total(fold);
    if (fold == FOLD_MAX || fold == FOLD_MIN) {
        for (int64_t i = 0; i < count; i++)
            totals[i] = run[i]; /* nothing is rounded, so the run goes on */
        return;
    }
#pragma omp simd
    for (int64_t i = 0; i < count; i++) {
        totals[i] = fold == FOLD_SUM ? totals[i] + run[i] : totals[i] * run[i];
        run[i] = empty;
    }
}

static void store_totals(const term_loops *sweep, const term_block *results, const double *totals)
{
    const value_type type = sweep->types[TERM_RESULT];
    const term_array *to = &results->arrays[TERM_RESULT];
    for (int64_t row = 0; row < results->rows; row++) {
        void *line = value_at(type, to->start, row * to->row_step);
        for (int64_t col = 0; col < results->cols; col++) {
            /* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): all are set */
            const float result = (float)(sweep->times * totals[row * results->cols + col]);
            if (type == VALUES_BF16)
                ((bf16 *)line)[col] = bf16_from_float(result);
            else
                ((float *)line)[col] = result;
        }
    }
}

static void fold_blocks(const terms_job *job, const term_block *results)
{
    _Alignas(64) float terms[FOLDED_VALUES], run[FOLDED_VALUES];
    double totals[FOLDED_VALUES];
    const fold_kind fold = job->sweep->fold;
    const bool across = is_folded(&job->sweep->loops[COLS]);
    const int64_t count = results->rows * results->cols;
    for (int64_t i = 0; i < count; i++)
        totals[i] = run[i] = empty_total(fold);
    for (int64_t index = 0, in_run = 0; index < job->folded_blocks; index++) {
        term_block b = *results;
        locate_block(job, true, index, &b);
        b.times = 1;
        b.arrays[TERM_RESULT] = (term_array){terms, b.cols, .is_float = true};
        job->kernels->compute(&b);
        const int64_t each = b.rows * b.cols / count;
        if (across)
            job->kernels->fold_cols(fold, terms, count, each, run);
        else
            job->kernels->fold_rows(fold, terms, each, count, run);
        in_run += each;
        if (in_run >= RUN_ROWS || index + 1 == job->folded_blocks) {
            end_run(fold, run, totals, count);
            in_run = 0;
        }
    }
    store_totals(job->sweep, results, totals);
}

static void make_results(const void *shared, int64_t item, int thread)
{
    const terms_job *job = shared;
    const term_loops *s = job->sweep;
    term_block b = {s->term, s->times, .rows = 1, .cols = 1};
    for (int i = 0; i < TERM_ARRAYS; i++)
        b.arrays[i] = (term_array){s->arrays[i], s->loops[ROWS].steps[i],
                                   s->types[i] == VALUES_FP32, s->loops[COLS].steps[i] == 0};
    locate_block(job, false, item, &b);
    if (job->folds)
        fold_blocks(job, &b);
    else
        job->kernels->compute(&b);
}

void cpu_sweep(const compute_device *d, const term_loops *sweep)
{
    const term_loop *loops = sweep->loops;
    terms_job job = {sweep, .pieces = {1, 1, 1, 1, 1}, .folded_blocks = 1};
    value_type type = VALUES_FP32;
    for (int i = 0; i < TERM_ARRAYS; i++)
        type = sweep->types[i] == VALUES_BF16 ? VALUES_BF16 : type;
    job.kernels = kernels_of_family(d->cpu.kernels, type, "terms");
    for (int i = 0; i < TERM_LOOPS; i++)
        job.folds |= is_folded(&loops[i]);

    const int64_t room = job.folds ? FOLDED_VALUES : PIECE_VALUES;
    job.pieces[COLS] = min64(loops[COLS].size, room);
    job.pieces[ROWS] = min64(room / job.pieces[COLS], is_folded(&loops[ROWS]) ? RUN_ROWS : room);
    int64_t tasks = 1;
    for (int i = 0; i < TERM_LOOPS; i++)
        *(is_folded(&loops[i]) ? &job.folded_blocks : &tasks) *=
            ceil_div(loops[i].size, job.pieces[i]);
    parallel_for_nearby(d->cpu.threads, tasks, make_results, &job);
}
