#include "filter/survey.h"

enum { SURVEYED_ROWS = CELL + RUN - 1 };

static int64_t cells_row(const filter_method *m)
{
    return round_up(2 * m->tile_w / CELL + 2, 8);
}

static int64_t cell_rows(const filter_method *m)
{
    return m->tile_h / CELL + 2;
}

int64_t survey_bytes(const filter_method *m)
{
    return method_planes(m) * cell_rows(m) *
           (2 * cells_row(m) * (int64_t)sizeof(double) + (int64_t)sizeof(census));
}

static int64_t room_row_bytes(const filter_method *m)
{
    return 4 * odd_lines(2 * m->tile_w * m->value_bytes / 4);
}

/* Each thread has room for the rows that it surveys, and after those each crew for a pair. */
int64_t source_room_bytes(const filter_method *m, int threads)
{
    const int64_t crews = fft_tiles_are_private(m) ? threads : 1;
    return ((int64_t)threads * SURVEYED_ROWS + crews * m->tile_h) * room_row_bytes(m) +
           CORRELATE_SLACK_BYTES;
}

static range source_cols(const pair_survey *pair)
{
    const filter_block *b = &pair->block;
    return (range){b->left, b->left + b->cols + pair->e->method.s - 1};
}

static void copy_rows(const pair_survey *pair, range rows, char *to)
{
    const filter_block *b = &pair->block;
    b->source->copy(b->source->user, (range){b->top + rows.first, b->top + rows.end},
                    source_cols(pair), to, room_row_bytes(&pair->e->method));
}

/* Rows from a source, where they lie or else in the thread's room. The survey asks for the rows
 * after its own, so in the first case those after these are the ones to fetch `soon`. */
static memory_rows take_rows(const pair_survey *pair, range rows, int thread, memory_rows *soon)
{
    const filter_method *m = &pair->e->method;
    const pixel_source *source = pair->block.source;
    const int64_t top = pair->block.top, left = pair->block.rows + m->r - 1 - rows.end;
    bool in_place;
    const memory_rows found = source->find(source->user, (range){top + rows.first, top + rows.end},
                                           source_cols(pair), &in_place);
    const int64_t skipped = in_place ? CELL : 0, next = top + rows.end + skipped;
    if (left > skipped)
        *soon = source->find(source->user, (range){next, next + CELL}, source_cols(pair),
                             &(bool){false});
    if (in_place)
        return found;
    const int64_t row = (int64_t)(pair->crew.first_thread + thread) * SURVEYED_ROWS;
    char *const room = pair->e->source_room + row * room_row_bytes(m);
    copy_rows(pair, rows, room);
    return (memory_rows){room, .stride_bytes = room_row_bytes(m)};
}

static void fetch_rows(const void *survey, int64_t item, int thread)
{
    const pair_survey *pair = survey;
    const filter_method *m = &pair->e->method;
    const range rows = block_range(item, CELL, pair->block.rows + m->r - 1);
    copy_rows(pair, rows, (char *)block_pixel(m, &pair->block, 0, rows.first, 0));
}

void fetch_pixels(pair_survey *pair)
{
    const filter_engine *e = pair->e;
    const filter_method *m = &e->method;
    if (pair->block.in)
        return;
    const int64_t row =
        (int64_t)e->cpu.threads * SURVEYED_ROWS + pair->crew.first_thread * m->tile_h;
    pair->block.in = e->source_room + row * room_row_bytes(m);
    pair->block.in_row = room_row_bytes(m) / m->value_bytes;
    parallel_for_exact(pair->crew.threads, group_count(pixel_groups(m, &pair->block, CELL)),
                       fetch_rows, pair);
}

typedef struct {
    const pair_survey *pair;
    const fft_pair *transform;
    row_groups groups;
} survey_job;

static void survey_rows(const void *survey, int64_t item, int thread)
{
    const survey_job *job = survey;
    const pair_survey *pair = job->pair;
    const filter_method *m = &pair->e->method;
    const filter_block *b = &pair->block;
    const plane_rows rows = group_at(job->groups, item);
    const int64_t left = b->rows + m->r - 1 - rows.first;
    memory_rows pixels = {.start = pair->floors}, soon = {0}; /* any address will do for no rows */
    if (left > 0 && b->in) {
        pixels = (memory_rows){block_pixel(m, b, rows.z, rows.first, 0),
                               .stride_bytes = b->in_row * m->value_bytes};
    } else if (left > 0) {
        pixels = take_rows(pair, (range){rows.first, rows.first + min64(left, SURVEYED_ROWS)},
                           thread, &soon);
    }
    pair->parts[item] = EMPTY_CENSUS;
    if (left > 0)
        pair->e->kernels->guard->survey(
            pixels.start, pixels.stride_bytes / m->value_bytes, left, b->cols + m->s - 1,
            pair->floors + rows.z * pair->cells_plane + rows.first / CELL * pair->cells_row,
            &pair->parts[item]);
    if (job->transform)
        fft_take_rows(job->transform, rows, pixels, soon, thread);
}

census census_of_parts(const pair_survey *pair, row_groups groups)
{
    const int64_t each = ceil_div(groups.rows, groups.size);
    census all = EMPTY_CENSUS;
    for (int64_t z = 0; z < groups.planes; z++) {
        const double most = all.squares;
        all.squares = 0;
        for (int64_t i = 0; i < each; i++)
            add_census(&all, &pair->parts[z * each + i]);
        if (isnan(most) || most > all.squares)
            all.squares = most;
    }
    return all;
}

/* A cell of taps on a cell of windows meets two by two cells of pixels. Returns the least floor
 * that is not 0. */
static double widen_floors(double *floors, int64_t count, int64_t stride, double faint)
{
    for (int64_t i = 0; i < count; i++) {
        if (floors[i] < faint && floors[i] > 0)
            faint = floors[i];
        floors[i] = lesser(lesser(floors[i], floors[i + 1]),
                           lesser(floors[i + stride], floors[i + stride + 1]));
    }
    return faint;
}

pair_survey survey_pair(const filter_engine *e, crew workers, const filter_block *block,
                        fft_pair *transform)
{
    const filter_method *m = &e->method;
    const row_groups pixels = pixel_groups(m, block, CELL);
    const int64_t stride = cells_row(m), plane = cell_rows(m) * stride;
    double *const floors = (double *)(e->scratch + workers.first_thread * e->scratch_bytes);
    pair_survey pair = {e, workers, *block, .floors = floors, .cells_row = stride, plane};
    pair.bounds = floors + method_planes(m) * plane;
    pair.parts = (census *)(pair.bounds + method_planes(m) * plane);
    for (int64_t i = 0; i < pixels.planes * plane; i++)
        floors[i] = DBL_MAX;
    const survey_job job = {&pair, transform, transform ? fft_row_groups(transform) : pixels};
    parallel_for_exact(workers.threads, group_count(job.groups), survey_rows, &job);
    if (transform)
        transform->rows_done = true;
    pair.pixels = census_of_parts(&pair, job.groups);
    pair.finite = isfinite(pair.pixels.largest) && !isnan(pair.pixels.squares);
    double faint = INFINITY;
    for (int64_t z = 0; z < pixels.planes; z++)
        faint =
            widen_floors(floors + z * plane, ceil_div(pixels.rows, CELL) * stride, stride, faint);
    pair.faint = faint / RUN;
    return pair;
}
