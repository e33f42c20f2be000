/* From the filters to the matrices of each point, and their gradients back. */
#include "base/memory.h"
#include "conv/filters.h"
#include "conv/phases/phases.h"

filter_piece filter_piece_at(const phasing *p, int64_t index)
{
    return (filter_piece){block_range(index % p->chunks, p->chunk, p->source.channels),
                          block_range(index / p->chunks, p->panel, branch_results(p))};
}

void gather_piece_taps(const phases_job *job, const filter_piece *piece, const float *w,
                       float *taps)
{
    const phasing *p = &job->p;
    const range results = p->joint ? (range){0, p->result.channels} : piece->results;
    /* Dots have their sources in the lanes, as the opposite pass has its results. */
    conv_plan seen = *job->plan;
    seen.task.pass = p->backward != p->dots ? PLEAT_GRAD_INPUT : PLEAT_FORWARD;
    gather_filters(&seen, w, 0, p->dots ? results : piece->sources,
                   p->dots ? piece->sources : results,
                   (filter_block){taps, p->matrix_floats, p->width, p->width});
}

static point_array array_of(const phasing *p, const filter_part *part, float *matrices)
{
    point_array array = {.start = matrices + part->matrix * p->matrix_floats,
                         .stride = p->matrix_floats,
                         .floats = (p->dots ? p->panel : p->chunk) * p->width,
                         .with_w = true};
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        array.pixels[axis] = p->joint ? p->axes[axis].segment_taps : part->along[axis].taps;
        array.points[axis] = part->along[axis].points;
    }
    return array;
}

static bool has_taps(const point_array *array)
{
    return array->points[AXIS_D] * array->points[AXIS_H] * array->points[AXIS_W] > 0;
}

/* Copies the taps of a part to the first of its matrices along each axis, or back. */
static void copy_taps(const phases_job *job, const filter_part *part, const point_array *array,
                      float *taps, bool back)
{
    const phasing *p = &job->p;
    const conv_geometry *g = &job->plan->task.geometry;
    const axis_part *d = &part->along[AXIS_D], *h = &part->along[AXIS_H], *w = &part->along[AXIS_W];
    for (int64_t row = 0; row < d->taps * h->taps; row++) {
        const int64_t i = row / h->taps, j = row % h->taps,
                      tap_row = (d->first_tap + i * d->tap_step) * g->rows.taps + h->first_tap +
                                j * h->tap_step;
        for (int64_t k = 0; k < w->taps; k++) {
            float *tap = taps +
                         (tap_row * g->cols.taps + w->first_tap + k * w->tap_step) * array->stride,
                  *matrix = array->start + ((i * h->points + j) * w->points + k) * array->stride;
            if (!p->joint)
                floats_copy(back ? tap : matrix, back ? matrix : tap, array->floats);
            for (int64_t at = 0; p->joint && at < array->floats; at += p->width)
                floats_copy(matrix + at + part->result, tap + at, p->result.channels);
        }
    }
}

void taps_to_matrices(const phases_job *job, int64_t branch, const float *taps, float *matrices)
{
    const phasing *p = &job->p;
    const part_branch *own = &job->tables.branches[branch];
    if (p->joint)
        floats_zero(matrices, own->matrices * p->matrix_floats);
    /* Joint phases share the matrices of the first, which therefore comes last. */
    for (int64_t i = own->parts.end - 1; i >= own->parts.first; i--) {
        const point_array array = array_of(p, &job->tables.parts[i], matrices);
        copy_taps(job, &job->tables.parts[i], &array, (float *)taps, false);
        if (has_taps(&array) && i < own->parts.first + p->branch_parts)
            transform_array(job, STAGE_GRADIENTS, &array);
    }
}

void matrices_to_gradient(const phases_job *job, const filter_piece *piece, float *matrices,
                          float *taps, float *dw)
{
    const phasing *p = &job->p;
    const conv_geometry *g = &job->plan->task.geometry;
    for (const filter_part *part = job->tables.parts; part < job->tables.parts + p->branch_parts;
         part++) {
        const point_array array = array_of(p, part, matrices);
        if (has_taps(&array))
            transform_array(job, UNSTAGE_RESULTS, &array);
        copy_taps(job, part, &array, taps, true);
    }
    if (!p->backward) {
        scatter_filters(job->plan, (filter_block){taps, p->matrix_floats, p->width, p->width}, 0,
                        piece->sources, piece->results, dw);
        return;
    }
    const int64_t count = geometry_taps(g);
    const transposition t =
        plain_transposition(range_size(piece->results), count, count, p->matrix_floats);
    for (int64_t k = piece->sources.first; k < piece->sources.end; k++, taps += p->width)
        job->plan->cpu.kernels->from_lines(&t, taps,
                                           dw + (k * g->c + piece->results.first) * count);
}

typedef struct {
    phases_job job;
    const float *w;
    float *packed;
} pack_job;

static void pack_piece(const void *shared, int64_t index, int thread)
{
    const pack_job *pack = shared;
    const phases_job *job = &pack->job;
    const filter_piece piece = filter_piece_at(&job->p, index);
    float *taps = phases_workbench(job, thread).taps;
    gather_piece_taps(job, &piece, pack->w, taps);
    for (int64_t branch = 0; branch < job->p.branches; branch++)
        taps_to_matrices(job, branch, taps, pack->packed + branch_offset(job, index, branch));
}

void phases_pack(const conv_plan *plan, const float *w, float *packed, float *scratch)
{
    pack_job pack = {.w = w, .packed = packed};
    phases_start(&pack.job, plan, NULL, scratch);
    parallel_for(plan->cpu.threads, pack.job.p.panels * pack.job.p.chunks, pack_piece, &pack);
}
