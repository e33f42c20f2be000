#include "filter/outliers.h"

typedef struct {
    const pair_survey *pair;
    const marks *found;
    int64_t filter;
} outlier_job;

static void mark_rows(const void *outliers, int64_t item, int thread)
{
    const outlier_job *job = outliers;
    const filter_method *m = &job->pair->e->method;
    const filter_block *b = &job->pair->block;
    const plane_rows rows = group_at(pixel_groups(m, b, MARK_ROWS), item);
    uint32_t *const words[] = {marks_at(job->found[NEAR_NAN], rows.z, rows.first, 0),
                               marks_at(job->found[UP], rows.z, rows.first, 0),
                               marks_at(job->found[DOWN], rows.z, rows.first, 0)};
    for (int64_t y = rows.first; y < rows.end; y++)
        job->pair->e->kernels->guard->mark_outliers(block_pixel(m, b, rows.z, y, 0),
                                                    b->cols + m->s - 1, words, mark_bit(y));
}

void find_outliers(const pair_survey *pair, const marks found[OUTLIER_MARKS])
{
    const filter_method *m = &pair->e->method;
    const guard_kernels *kernels = pair->e->kernels->guard;
    for (int i = 0; i <= SPOILED; i++)
        marks_clear(found[i]);
    parallel_for(pair->crew.threads, group_count(pixel_groups(m, &pair->block, MARK_ROWS)),
                 mark_rows, &(outlier_job){pair, found, 0});
    marks_add(kernels, found[NEAR_UP], found[UP]);
    marks_add(kernels, found[NEAR_DOWN], found[DOWN]);
    for (int i = NEAR_NAN; i <= NEAR_DOWN; i++) {
        marks_to_reach(kernels, m, found[i]);
        marks_keep(found[i], &pair->block, (marks){0});
        marks_add(kernels, found[SPOILED], found[i]);
    }
}

/* Follows each infinite pixel to the weights that it meets. Results leave `wanted` once they have
 * met both signs. */
static void trace_planes(const outlier_job *job, uint32_t *const words[OUTLIER_MARKS],
                         uint32_t wanted[CELL])
{
    const filter_engine *e = job->pair->e;
    const filter_method *m = &e->method;
    const marks pixels = job->found[UP];
    const int64_t taps = m->r * m->s, *const all = e->profiles[job->filter].facts.samples;
    const int64_t samples[SIGNS] = {all[0] % taps, all[1] % taps, all[2] % taps};
    memset(words[PLUS], 0, CELL * sizeof(uint32_t));
    memset(words[MINUS], 0, CELL * sizeof(uint32_t));
    for (int64_t z = 0, any = 1; z < m->t && any; z++) {
        const int64_t behind = z * pixels.groups * pixels.stride;
        uint32_t plus[CELL], minus[CELL];
        e->kernels->guard->trace_signs(&(sign_trace){
            words[UP] + behind, words[DOWN] + behind, exact_weights(e, job->filter) + z * taps,
            pixels.stride, m->r, m->s, samples, wanted, plus, minus});
        any = 0;
        for (int i = 0; i < CELL; i++)
            any |= wanted[i] &= ~((words[PLUS][i] |= plus[i]) & (words[MINUS][i] |= minus[i]));
    }
}

/* Writes PLUS and MINUS for a cell's width of words. */
static void find_signs(const outlier_job *job, int64_t z, int64_t y, int64_t x)
{
    const filter_engine *e = job->pair->e;
    const weight_facts *weights = &e->profiles[job->filter].facts;
    uint32_t *words[OUTLIER_MARKS], wanted[CELL], any = 0;
    for (int i = 0; i < OUTLIER_MARKS; i++)
        words[i] = marks_at(job->found[i], z, y, x);
    const bool turns = weights->has[NEGATIVE];
    for (int i = 0; i < CELL; i++) {
        words[PLUS][i] = words[turns ? NEAR_DOWN : NEAR_UP][i];
        words[MINUS][i] = words[turns ? NEAR_UP : NEAR_DOWN][i];
        any |= wanted[i] = words[SPOILED][i] & ~words[NEAR_NAN][i];
    }
    if (any && (weights->has[ZERO] || (turns && weights->has[POSITIVE])))
        trace_planes(job, words, wanted);
    for (int i = 0; i < CELL; i++) {
        words[PLUS][i] |= words[NEAR_NAN][i];
        words[MINUS][i] |= words[NEAR_NAN][i];
    }
}

static void put_rows(const void *outliers, int64_t item, int thread)
{
    const outlier_job *job = outliers;
    const filter_engine *e = job->pair->e;
    const filter_block *b = &job->pair->block;
    const plane_rows rows = group_at(result_groups(b, MARK_ROWS), item);
    const uint32_t *const spoiled = marks_at(job->found[SPOILED], rows.z, rows.first, 0);
    range cols = {0, b->cols};
    while (cols.end > 0 && !spoiled[cols.end - 1])
        cols.end--;
    while (cols.first < cols.end && !spoiled[cols.first])
        cols.first++;
    for (int64_t x = cols.first; x < cols.end; x += CELL)
        find_signs(job, rows.z, rows.first, x);
    for (int64_t y = rows.first; y < rows.end; y++)
        e->kernels->guard->put_outliers(
            marks_at(job->found[PLUS], rows.z, y, cols.first),
            marks_at(job->found[MINUS], rows.z, y, cols.first), mark_bit(y), range_size(cols),
            block_result(&e->method, b, job->filter, rows.z, y, cols.first));
}

void put_outliers(const pair_survey *pair, const marks found[OUTLIER_MARKS], int64_t filter)
{
    parallel_for_exact(pair->crew.threads, group_count(result_groups(&pair->block, MARK_ROWS)),
                       put_rows, &(outlier_job){pair, found, filter});
}
