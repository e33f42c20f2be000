#include "infer/windows/sums.h"

#include "base/memory.h"
#include "base/parallel.h"

typedef struct band {
    float *values; /* NULL unless it is open */
    bool is_new;   /* it has yet to be cleared */
} band;

/* Enough work for all threads of whoever takes a band, and little beside a window. */
int64_t rows_in_a_band(tensor_shape result, int threads)
{
    return min64(max64(128 * KIB / (result.w * result.c), threads), result.h);
}

pleat_status window_sums_create(tensor_shape result, tensor_shape patch, int threads,
                                window_sums *made, pleat_error *error)
{
    const int64_t rows = rows_in_a_band(result, threads), bands = ceil_div(result.h, rows);
    *made = (window_sums){.result = result,
                          .patch = patch,
                          .threads = threads,
                          .band_rows = rows,
                          .plane_bands = bands,
                          .rows = {0, result.h},
                          .open = memory_zeroed(patch.d * bands, sizeof(band)),
                          .row_weights = floats_alloc(patch.w * patch.c)};
    return made->open && made->row_weights
               ? PLEAT_OK
               : FAIL_MEMORY(error, (size_t)(patch.d * bands) * sizeof(band), "the windows' sums");
}

static float *take_spare(window_sums *sums)
{
    float *values = sums->spare;
    if (values)
        memcpy((void *)&sums->spare, values, sizeof sums->spare);
    return values;
}

void window_sums_free(window_sums *sums)
{
    for (int64_t i = 0; sums->open && i < sums->patch.d * sums->plane_bands; i++)
        free(sums->open[i].values);
    while (sums->spare)
        free(take_spare(sums));
    free(sums->open);
    free(sums->row_weights);
    *sums = (window_sums){0};
}

static band *band_at(const window_sums *sums, int64_t plane, int64_t index)
{
    return &sums->open[plane % sums->patch.d * sums->plane_bands + index];
}

static range rows_of(const window_sums *sums, int64_t index)
{
    const int64_t first = sums->rows.first + index * sums->band_rows;
    return (range){first, min64(first + sums->band_rows, sums->rows.end)};
}

static pleat_status open_band(window_sums *sums, band *b, pleat_error *error)
{
    const int64_t floats = round_up(sums->band_rows * sums->result.w * sums->result.c, LINE);
    if (b->values)
        return PLEAT_OK;
    *b = (band){sums->spare ? take_spare(sums) : floats_alloc(floats), true};
    return b->values ? PLEAT_OK : FAIL_MEMORY(error, float_bytes(floats), "the windows' sums");
}

static void add_row(float *restrict sums, const float *restrict values,
                    const float *restrict weights, float factor, int64_t count)
{
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        sums[i] += factor * weights[i] * values[i];
}

/* `values` is the last pixel's, and the others lie before it. */
static void add_reversed_row(float *restrict sums, const float *restrict values,
                             const float *restrict weights, float factor, int64_t pixels,
                             int64_t channels)
{
    for (int64_t x = 0; x < pixels; x++, sums += channels, values -= channels) {
        const float weight = factor * weights[x * channels];
        for (int64_t c = 0; c < channels; c++)
            sums[c] += weight * values[c];
    }
}

typedef struct {
    const window_sums *sums;
    const window *w;
    float share;
    const float *output;
    range bands;
} adding;

/* Where the network has put a pixel of the result, along one axis. */
static int64_t place_in_output(const adding *a, int axis, int64_t at)
{
    const int64_t place = at - a->w->places[axis]->origin;
    return a->w->flips >> axis & 1 ? a->sums->patch.size[axis] - 1 - place : place;
}

static float weight_at(const window_place *place, int64_t at)
{
    return place->weights[at - place->origin];
}

static void add_to_band(const void *shared, int64_t item, int thread)
{
    const adding *a = shared;
    const window_sums *sums = a->sums;
    const window_place *const *places = a->w->places;
    const int64_t channels = sums->result.c, pitch = sums->result.w * channels,
                  z = places[AXIS_D]->used.first + item / range_size(a->bands),
                  index = a->bands.first + item % range_size(a->bands);
    const range held = rows_of(sums, index), rows = range_overlap(held, places[AXIS_H]->used),
                columns = places[AXIS_W]->used;
    band *b = band_at(sums, z, index);
    if (b->is_new)
        floats_zero(b->values, range_size(held) * pitch);
    b->is_new = false;
    for (int64_t y = rows.first; y < rows.end; y++) {
        const int64_t row =
            place_in_output(a, AXIS_D, z) * sums->patch.h + place_in_output(a, AXIS_H, y);
        const float *from =
            a->output +
            (row * sums->patch.w + place_in_output(a, AXIS_W, columns.first)) * channels;
        float *to = b->values + (y - held.first) * pitch + columns.first * channels;
        const float factor = a->share * weight_at(places[AXIS_D], z) * weight_at(places[AXIS_H], y);
        if (a->w->flips >> AXIS_W & 1)
            add_reversed_row(to, from, sums->row_weights, factor, range_size(columns), channels);
        else
            add_row(to, from, sums->row_weights, factor, range_size(columns) * channels);
    }
}

pleat_status window_sums_add(window_sums *sums, const window *w, float share, const float *output,
                             pleat_error *error)
{
    const range planes = w->places[AXIS_D]->used, columns = w->places[AXIS_W]->used,
                rows = range_overlap(w->places[AXIS_H]->used, sums->rows);
    if (range_size(rows) == 0 || range_size(columns) == 0)
        return PLEAT_OK;
    const range bands = {(rows.first - sums->rows.first) / sums->band_rows,
                         ceil_div(rows.end - sums->rows.first, sums->band_rows)};
    for (int64_t z = planes.first; z < planes.end; z++)
        for (int64_t index = bands.first; index < bands.end; index++)
            TRY(open_band(sums, band_at(sums, z, index), error));
    float *weight = sums->row_weights;
    for (int64_t x = columns.first; x < columns.end; x++)
        for (int64_t c = 0; c < sums->result.c; c++)
            *weight++ = weight_at(w->places[AXIS_W], x);
    parallel_for(sums->threads, range_size(planes) * range_size(bands), add_to_band,
                 &(adding){sums, w, share, output, bands});
    return PLEAT_OK;
}

pleat_status window_sums_finish(window_sums *sums, range planes, int64_t end_row,
                                const band_sink *sink, pleat_error *error)
{
    const int64_t bands = end_row >= sums->rows.end
                              ? ceil_div(range_size(sums->rows), sums->band_rows)
                              : (end_row - sums->rows.first) / sums->band_rows;
    for (int64_t z = planes.first; z < planes.end; z++)
        for (int64_t index = 0; index < bands; index++) {
            band *b = band_at(sums, z, index);
            if (!b->values)
                continue;
            TRY(sink->take(sink->user, z, rows_of(sums, index), b->values, error));
            memcpy(b->values, (const void *)&sums->spare, sizeof sums->spare);
            sums->spare = b->values;
            b->values = NULL;
        }
    return PLEAT_OK;
}
