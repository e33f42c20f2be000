#include "filter/layers.h"

#include <stdatomic.h>

#include "base/memory.h"
#include "filter/outliers.h"
#include "formats/raster.h"

/* Marks of the layer's pixels, and of the results that it reaches and no outlier spoils. */
enum { LAYER = OUTLIER_MARKS, REACH, MARKS, LINE_DOUBLES = LINE / 2 };

/* Which results of a filter must be summed again at the end. An unproven one is set to NaN, which
 * later layers leave as it is. */
enum { REDO_NAN = 1, REDO_INFINITE = 2 };

/* The arrays follow it in one allocation. */
struct layer_room {
    double *mirrored;      /* [k][t][r][mirrored_row]: each row backwards, and then zeros */
    uint32_t *everywhere;  /* a row of marks that are all set */
    char *buffers, *marks; /* by thread, and by crew */
    atomic_uchar *redo;    /* [crew][k] */
};

filter_method widened(const filter_method *m)
{
    filter_method wide = *m;
    wide.value_bytes = 8;
    wide.spectra = SPECTRUM_WHOLE;
    return wide;
}

static int64_t mirrored_row(const filter_method *m)
{
    return round_up(m->s, LINE_DOUBLES);
}

/* In values of either size. Spreading writes past both ends of the results. */
static int64_t buffer_row(const filter_method *m)
{
    return odd_lines(2 * m->tile_w + 2 * mirrored_row(m));
}

static int64_t buffer_bytes(const filter_method *m)
{
    return CELL * buffer_row(m) * (int64_t)sizeof(double);
}

enum { ROOM, MIRRORED, EVERYWHERE, BUFFERS, MARK_WORDS, REDO, PARTS };

static void lay_out(const filter_method *m, int64_t k, int threads, int64_t start[PARTS + 1])
{
    const filter_method wide = widened(m);
    const int crews = fft_tiles_are_private(&wide) ? threads : 1;
    const int64_t bytes[PARTS] = {
        [ROOM] = sizeof(layer_room),
        [MIRRORED] = k * m->t * m->r * mirrored_row(m) * (int64_t)sizeof(double),
        [EVERYWHERE] = marks_for(m).stride * (int64_t)sizeof(uint32_t),
        [BUFFERS] = threads * buffer_bytes(m),
        [MARK_WORDS] = marks_bytes(marks_for(m)) * MARKS * crews,
        [REDO] = crews * k,
    };
    place_parts(bytes, PARTS, start);
}

int64_t layer_room_bytes(const filter_method *m, int64_t k, int threads)
{
    int64_t start[PARTS + 1];
    lay_out(m, k, threads, start);
    return start[PARTS];
}

pleat_status layer_room_create(const filter_engine *e, layer_room **made, pleat_error *error)
{
    const filter_method *m = &e->method;
    int64_t start[PARTS + 1];
    lay_out(m, e->k, e->cpu.threads, start);
    layer_room *room = *made = memory_zeroed(start[PARTS], 1);
    if (!room)
        return FAIL_MEMORY(error, start[PARTS], "an image with a wide range of values");
    char *const memory = (char *)room;
    *room = (layer_room){(double *)(memory + start[MIRRORED]),
                         (uint32_t *)(memory + start[EVERYWHERE]), memory + start[BUFFERS],
                         memory + start[MARK_WORDS], (atomic_uchar *)(memory + start[REDO])};
    memset(room->everywhere, 0xff, (size_t)(start[EVERYWHERE + 1] - start[EVERYWHERE]));
    for (int64_t row = 0; row < e->k * m->t * m->r; row++)
        for (int64_t j = 0; j < m->s; j++)
            room->mirrored[row * mirrored_row(m) + j] = e->exact[(row + 1) * m->s - 1 - j];
    return PLEAT_OK;
}

typedef struct {
    const pair_survey *pair;
    const filter_method *m;
    const guard_kernels *kernels;
    const layer_room *room;
    marks marks[MARKS];
    atomic_uchar *redo;
    int64_t layers_done;
    bool first, last; /* no layer has written results yet; none will follow */
    /* The layer has the pixels with above < magnitude <= upto. */
    double above, upto, unit;
    census pixels;
    /* The filter whose turn it is: */
    claim claim;
    bool wide, proven;
    double error, zero_up_to;
} layer_job;

static void select_rows(const void *layers, int64_t item, int thread)
{
    const layer_job *job = layers;
    const filter_block *b = &job->pair->block;
    const plane_rows rows = group_at(pixel_groups(job->m, b, MARK_ROWS), item);
    job->pair->parts[item] = EMPTY_CENSUS;
    job->kernels->select(block_pixel(job->m, b, rows.z, rows.first, 0), b->in_row,
                         rows.end - rows.first, b->cols + job->m->s - 1, job->above, job->upto,
                         marks_at(job->marks[LAYER], rows.z, rows.first, 0),
                         &job->pair->parts[item]);
}

static void select_layer(layer_job *job, double above)
{
    const row_groups groups = pixel_groups(job->m, &job->pair->block, MARK_ROWS);
    job->above = job->m->value_bytes == 4 ? (float)above : above;
    marks_clear(job->marks[LAYER]);
    parallel_for_exact(job->pair->crew.threads, group_count(groups), select_rows, job);
    job->pixels = census_of_parts(job->pair, groups);
}

/* The more layers there have been, the more is worth spreading: that bounds the time of any image
 * by a few times that of direct sums. */
static bool is_sparse(const layer_job *job)
{
    return (double)job->pixels.count * window_cost(job->m) <=
           (double)max64(job->layers_done, 2) * transform_cost(job->m);
}

/* Ratios of magnitudes: that an FFT carries in the image's own type; that one in doubles carries if
 * the faint pixels fill whole windows; and of a layer that is cut from a wider range. */
typedef struct {
    double plain, whole, cut;
} magnitude_ratios;

/* Selects the highest layer under job->upto. Returns whether there may be more below it. */
static bool choose_layer(layer_job *job)
{
    const pair_survey *pair = job->pair;
    const magnitude_ratios ratios = job->m->value_bytes == 8
                                        ? (magnitude_ratios){0x1p10, 0x1p12, 0x1p9}
                                        : (magnitude_ratios){0x1p8, 0x1p35, 0x1p30};
    census rest = {pair->pixels.largest, .count = INT64_MAX};
    /* The survey is enough to tell that the highest layer cannot be the last. */
    if (job->upto < rest.largest || !(rest.largest > pair->faint * ratios.whole)) {
        select_layer(job, 0);
        rest = job->pixels;
        if (is_sparse(job))
            return false;
    }
    const double faint = pair->faint <= rest.largest ? pair->faint : rest.smallest;
    const double bright = faint * ratios.plain;
    if (rest.largest > bright) {
        select_layer(job, bright);
        if (job->pixels.count > 0 && is_sparse(job))
            return true;
    }
    /* Noise has some pixels that are fainter still, and need no layer of their own. */
    const double least =
        rest.largest / (rest.largest > faint * ratios.whole ? ratios.cut : 32 * ratios.whole);
    if (job->above > least || job->pixels.smallest <= least)
        select_layer(job, least);
    return job->pixels.count < rest.count;
}

static char *buffer_of(const layer_job *job, int thread)
{
    return job->room->buffers + (job->pair->crew.first_thread + thread) * buffer_bytes(job->m);
}

static void *results_at(const layer_job *job, int64_t z, int64_t y, int64_t x)
{
    return block_result(job->m, &job->pair->block, job->claim.filter, z, y, x);
}

/* Pixel (y, x) is under weight (i, j) of result (y - i, x - j). The rows of `sums` run upwards. */
static void spread_plane(const layer_job *job, plane_rows rows, int64_t tap, double *sums)
{
    const filter_method *m = job->m;
    const filter_block *b = &job->pair->block;
    const int64_t stride = buffer_row(m), width = mirrored_row(m), end = rows.end + m->r - 1;
    const double *const weights =
        job->room->mirrored + (job->claim.filter * m->t + tap) * m->r * width;
    for (int64_t top = rows.first - rows.first % MARK_ROWS; top < end; top += MARK_ROWS) {
        const uint32_t *const words = marks_at(job->marks[LAYER], rows.z + tap, top, 0);
        for (int64_t x = 0; x < b->cols + m->s - 1; x++) {
            for (uint32_t bits = words[x]; bits; bits &= bits - 1) {
                const int64_t y = top + __builtin_ctz(bits), lowest = min64(y, rows.end - 1);
                const int64_t count = lowest + 1 - max64(y - m->r + 1, rows.first);
                if (count > 0)
                    job->kernels->spread(
                        real_at(block_pixel(m, b, rows.z + tap, y, x), m->value_bytes, 0),
                        weights + (y - lowest) * width, width, count, m->s,
                        sums + (rows.end - 1 - lowest) * stride + x, stride);
            }
        }
    }
}

static void spread_rows(const void *layers, int64_t item, int thread)
{
    const layer_job *job = layers;
    const filter_method *m = job->m;
    const plane_rows rows = group_at(result_groups(&job->pair->block, CELL), item);
    double *const sums = (double *)buffer_of(job, thread);
    memset(sums, 0, (size_t)buffer_bytes(m));
    for (int64_t tap = 0; tap < m->t; tap++)
        spread_plane(job, rows, tap, sums);
    for (int64_t y = rows.first; y < rows.end; y++)
        job->kernels->add_layer(&(layer_row){sums + (rows.end - 1 - y) * buffer_row(m) + m->s - 1,
                                             true, job->room->everywhere, 1, 1, .most = INFINITY,
                                             .first = job->first},
                                job->pair->block.cols, results_at(job, rows.z, y, 0));
}

static void fetch_rows(const void *layers, plane_rows rows, void *buffer)
{
    const layer_job *job = layers;
    const filter_block *b = &job->pair->block;
    const int64_t row_bytes = buffer_row(job->m) * (job->wide ? 8 : 4);
    for (int64_t y = rows.first; y < rows.end; y++)
        job->kernels->take_layer(block_pixel(job->m, b, rows.z, y, 0), b->cols + job->m->s - 1,
                                 marks_at(job->marks[LAYER], rows.z, y, 0), mark_bit(y), job->unit,
                                 job->wide, (char *)buffer + (y - rows.first) * row_bytes);
}

static void doubt_row(const layer_job *job, int64_t z, int64_t y, const char *part)
{
    const int size = job->wide ? 8 : 4;
    const guard_kernels *of_part = kernels_for_values(&job->pair->e->cpu, size)->guard;
    for (int64_t x = 0; x < job->pair->block.cols; x += CELL) {
        if (cell_is_proven(&job->claim, z, y, x))
            continue;
        const uint32_t zeros =
            job->zero_up_to > 0 ? of_part->under(part + x * size, CELL, job->zero_up_to) : 0;
        uint32_t lanes = unproven_results(&job->claim, z, y, x, zeros);
        if (lanes)
            job->redo[job->claim.filter] |= REDO_NAN;
        for (; lanes; lanes &= lanes - 1)
            set_real_at(results_at(job, z, y, x), job->m->value_bytes, __builtin_ctz(lanes), NAN);
    }
}

static void deliver_rows(const void *layers, plane_rows rows, const void *buffer)
{
    const layer_job *job = layers;
    const int64_t row_bytes = buffer_row(job->m) * (job->wide ? 8 : 4);
    for (int64_t y = rows.first; y < rows.end; y++) {
        const char *const part = (const char *)buffer + (y - rows.first) * row_bytes;
        job->kernels->add_layer(
            &(layer_row){part, job->wide, marks_at(job->marks[REACH], rows.z, y, 0), mark_bit(y),
                         1 / job->unit, job->zero_up_to,
                         limits_of(job->m->value_bytes).most * job->unit, job->error, job->first},
            job->pair->block.cols, results_at(job, rows.z, y, 0));
        if (!job->proven)
            doubt_row(job, rows.z, y, part);
    }
}

/* Sets what a filter's turn needs, for an FFT in doubles or in floats. */
static void weigh_turn(layer_job *job, bool wide)
{
    const weight_facts *weights = &job->pair->e->profiles[job->claim.filter].facts;
    job->wide = wide;
    job->error = fft_error(
        error_terms_of(job->pair, job->claim.filter, &job->pixels, job->unit, wide ? 8 : 4));
    job->claim.enough = least_magnitudes(job->m, job->error);
    /* Where the layer adds anything to S, it adds this much. */
    const double least_term = job->pixels.smallest * job->unit * weights->least;
    const bool cannot_cancel =
        !job->pixels.negative && !(weights->has[POSITIVE] && weights->has[NEGATIVE]);
    job->proven = least_term >= 3 * job->claim.enough;
    job->zero_up_to =
        job->proven || (cannot_cancel && least_term > 4 * job->error) ? 2 * job->error : 0;
}

static bool transform_layer(layer_job *job, const bool *wanted)
{
    const filter_engine *e = job->pair->e;
    const filter_method *m = job->m;
    const fft_detour detour = {job->room->buffers,
                               buffer_bytes(m),
                               buffer_row(m),
                               m->value_bytes,
                               fetch_rows,
                               deliver_rows,
                               job};
    fft_pair in_floats = {m->value_bytes == 4 && !has_fp16_spectra(m) ? e->fft : NULL,
                          job->pair->crew, job->pair->block, .detour = &detour};
    fft_pair in_doubles = in_floats;
    in_doubles.fft = m->value_bytes == 8 && e->fft ? e->fft : e->wide_fft;
    job->unit = unit_for(job->pixels.largest);
    const bool floats_may_do = in_floats.fft && job->unit >= FLT_MIN && job->unit <= FLT_MAX;
    for (int64_t filter = 0; filter < e->k; filter++) {
        if (!wanted[filter])
            continue;
        job->claim = claim_of(job->pair, filter, job->unit, job->marks[REACH]);
        job->claim.one_sign &= job->last;
        weigh_turn(job, !floats_may_do);
        if (floats_may_do && !(isfinite(job->error) && is_cheap_to_settle(&job->claim)))
            weigh_turn(job, true);
        if (job->wide && !in_doubles.fft)
            return false;
        fft_apply(job->wide ? &in_doubles : &in_floats, filter);
    }
    return true;
}

static bool add_layer(layer_job *job, const bool *wanted)
{
    const filter_engine *e = job->pair->e;
    const value_limits limits = limits_of(job->m->value_bytes);
    const bool sparse = is_sparse(job);
    marks_clear(job->marks[REACH]);
    marks_add(job->kernels, job->marks[REACH], job->marks[LAYER]);
    marks_to_reach(job->kernels, job->m, job->marks[REACH]);
    if (!marks_keep(job->marks[REACH], &job->pair->block,
                    job->pair->finite ? (marks){0} : job->marks[SPOILED]))
        return true;
    for (int64_t filter = 0; filter < e->k; filter++) {
        /* Then a sum of some terms may overflow where that of all does not. */
        if ((!job->first || (sparse && job->m->value_bytes == 8)) &&
            job->pixels.largest * e->profiles[filter].facts.l1 > limits.most * limits.rounding)
            job->redo[filter] |= REDO_INFINITE;
        job->claim.filter = filter;
        if (sparse && wanted[filter])
            parallel_for_exact(job->pair->crew.threads,
                               group_count(result_groups(&job->pair->block, CELL)), spread_rows,
                               job);
    }
    if (!sparse && !transform_layer(job, wanted))
        return false;
    job->first = false;
    return true;
}

static void finish_rows(const void *layers, int64_t item, int thread)
{
    const layer_job *job = layers;
    const filter_block *b = &job->pair->block;
    const plane_rows rows = group_at(result_groups(b, CELL), item);
    const double most = job->redo[job->claim.filter] & REDO_INFINITE
                            ? limits_of(job->m->value_bytes).most
                            : INFINITY;
    for (int64_t y = rows.first; y < rows.end; y++) {
        if (job->first)
            memset(results_at(job, rows.z, y, 0), 0, (size_t)(b->cols * job->m->value_bytes));
        if (job->first ||
            job->kernels->count_under(results_at(job, rows.z, y, 0), b->cols, most) == b->cols)
            continue;
        for (int64_t x = 0; x < b->cols; x += CELL) {
            const int64_t count = min64(CELL, b->cols - x);
            const uint32_t fine = job->kernels->under(results_at(job, rows.z, y, x), count, most);
            if (fine != (1U << count) - 1)
                sum_directly(job->pair, job->claim.filter, rows.z, y, x,
                             ~fine & ((1U << count) - 1));
        }
    }
}

bool filter_in_layers(const pair_survey *pair, const bool *wanted)
{
    const filter_engine *e = pair->e;
    layer_job job = {pair,
                     &e->method,
                     e->kernels->guard,
                     e->layer_room,
                     .first = true,
                     .redo = e->layer_room->redo + pair->crew.first_thread * e->k,
                     .upto = limits_of(e->method.value_bytes).most};
    for (int64_t i = 0; i < MARKS; i++) {
        job.marks[i] = marks_for(job.m);
        job.marks[i].words =
            (uint32_t *)(job.room->marks + ((int64_t)pair->crew.first_thread * MARKS + i) *
                                               marks_bytes(job.marks[i]));
    }
    for (int64_t filter = 0; filter < e->k; filter++)
        job.redo[filter] = 0;
    if (!pair->finite)
        find_outliers(pair, job.marks);
    for (job.last = pair->pixels.largest == 0; !job.last; job.upto = job.above) {
        job.last = !choose_layer(&job);
        if (!add_layer(&job, wanted))
            return false;
        job.layers_done++;
    }
    for (int64_t filter = 0; filter < e->k; filter++) {
        job.claim.filter = filter;
        if (wanted[filter] && (job.first || job.redo[filter]))
            parallel_for_exact(pair->crew.threads, group_count(result_groups(&pair->block, CELL)),
                               finish_rows, &job);
        if (wanted[filter] && !pair->finite)
            put_outliers(pair, job.marks, filter);
    }
    return true;
}
