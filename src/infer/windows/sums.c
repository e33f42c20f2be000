#include "infer/windows/sums.h"

#include <stdatomic.h>

#include "base/memory.h"
#include "base/parallel.h"

#define OWNER "the sum of the windows"

/* Enough work for all threads of whoever takes a band, and little beside a window. */
#define BAND_FLOATS (128 * KIB)

typedef struct band {
    slot_list *home; /* NULL unless it is open */
    int64_t slot;
    bool is_new; /* it has yet to be cleared */
} band;

/* The planes that one layer of windows leaves to the next are open in all their rows, and the rest
 * of a layer's only under one row of windows. */
static int64_t most_open_bands(const window_sums *sums, const axis_windows *layers)
{
    const int64_t under_a_row = ceil_div(sums->patch.h - 1, sums->band_rows) + 1;
    int64_t left = 0;
    for (int64_t i = 0; i < layers->count; i++)
        left = max64(left, layers->places[i].used.end - finished_after(layers, i));
    return left * sums->plane_bands +
           (min64(sums->patch.d, sums->result.d) - left) * min64(under_a_row, sums->plane_bands);
}

static bool list_slots(int64_t slots, slot_list *list)
{
    *list = (slot_list){slots, slots, memory_zeroed(slots, sizeof *list->spare)};
    for (int64_t i = 0; list->spare && i < slots; i++)
        list->spare[i] = slots - 1 - i;
    return list->spare;
}

pleat_status window_sums_create(tensor_shape result, tensor_shape patch, const axis_windows *layers,
                                int64_t room, int threads, window_sums *made, pleat_error *error)
{
    const int64_t pitch = result.w * result.c,
                  rows = min64(max64(BAND_FLOATS / pitch, min64(threads, patch.h)), result.h);
    *made = (window_sums){result,
                          patch,
                          threads,
                          rows,
                          .band_floats = round_up(rows * pitch, LINE),
                          .plane_bands = ceil_div(result.h, rows)};
    const int64_t each = float_bytes(made->band_floats), most = most_open_bands(made, layers),
                  held = clamp64(room / each, 1, most), copies = held < most ? threads : 0;
    made->bands = memory_zeroed(patch.d * made->plane_bands, sizeof(band));
    made->memory = memory_alloc((held + copies) * each);
    made->row_weights = floats_alloc(patch.w * patch.c);
    if (!made->bands || !made->memory || !made->row_weights ||
        !list_slots(held, &made->in_memory) || !list_slots(most - held, &made->in_file))
        return FAIL_MEMORY(error, (held + copies) * each, OWNER);
    made->copies = made->memory + held * made->band_floats;
    return held < most ? spool_open(OWNER, (most - held) * each, 0, &made->file, error) : PLEAT_OK;
}

void window_sums_free(window_sums *sums)
{
    free(sums->bands);
    free(sums->in_memory.spare);
    free(sums->in_file.spare);
    free(sums->memory);
    spool_close(&sums->file);
    free(sums->row_weights);
    *sums = (window_sums){0};
}

static band *band_at(const window_sums *sums, int64_t plane, int64_t index)
{
    return &sums->bands[plane % sums->patch.d * sums->plane_bands + index];
}

static range rows_of(const window_sums *sums, int64_t index)
{
    return block_range(index, sums->band_rows, sums->result.h);
}

static void open_band(window_sums *sums, band *b)
{
    slot_list *home = sums->in_memory.spare_count > 0 ? &sums->in_memory : &sums->in_file;
    if (!b->home)
        *b = (band){home, home->spare[--home->spare_count], true};
}

/* For a band of the file's, that is this thread's copy. */
static float *values_of(const window_sums *sums, const band *b, int thread)
{
    return b->home == &sums->in_file ? sums->copies + thread * sums->band_floats
                                     : sums->memory + b->slot * sums->band_floats;
}

/* These two move some floats of a band between the file and its copy, if it is the file's. */
static pleat_status fetch(const window_sums *sums, const band *b, range floats, float *values,
                          pleat_error *error)
{
    return b->home != &sums->in_file
               ? PLEAT_OK
               : spool_read(&sums->file, float_bytes(b->slot * sums->band_floats + floats.first),
                            values + floats.first, float_bytes(range_size(floats)), error);
}

static pleat_status put_back(const window_sums *sums, const band *b, range floats,
                             const float *values, pleat_error *error)
{
    return b->home != &sums->in_file
               ? PLEAT_OK
               : spool_write(&sums->file, float_bytes(b->slot * sums->band_floats + floats.first),
                             values + floats.first, float_bytes(range_size(floats)), error);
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
    _Atomic pleat_status *status; /* the first failure, which `error` then tells */
    pleat_error *error;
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

static void add_to_row(const adding *a, int64_t z, int64_t y, float *to)
{
    const window_sums *sums = a->sums;
    const window_place *const *places = a->w->places;
    const range columns = places[AXIS_W]->used;
    const int64_t channels = sums->result.c, row = place_in_output(a, AXIS_D, z) * sums->patch.h +
                                                   place_in_output(a, AXIS_H, y);
    const float *from =
        a->output + (row * sums->patch.w + place_in_output(a, AXIS_W, columns.first)) * channels;
    const float factor = a->share * weight_at(places[AXIS_D], z) * weight_at(places[AXIS_H], y);
    if (a->w->flips >> AXIS_W & 1)
        add_reversed_row(to, from, sums->row_weights, factor, range_size(columns), channels);
    else
        add_row(to, from, sums->row_weights, factor, range_size(columns) * channels);
}

static pleat_status add_to_band(const adding *a, int64_t z, int64_t index, int thread,
                                pleat_error *error)
{
    const window_sums *sums = a->sums;
    const int64_t channels = sums->result.c, pitch = sums->result.w * channels;
    const range held = rows_of(sums, index), rows = range_overlap(held, a->w->places[AXIS_H]->used),
                columns = a->w->places[AXIS_W]->used, all = {0, range_size(held) * pitch};
    band *b = band_at(sums, z, index);
    float *values = values_of(sums, b, thread);
    const bool is_new = b->is_new;
    b->is_new = false;
    if (is_new)
        floats_zero(values, all.end);
    for (int64_t y = rows.first; y < rows.end; y++) {
        const int64_t start = (y - held.first) * pitch;
        const range piece = {start + columns.first * channels, start + columns.end * channels};
        if (!is_new)
            TRY(fetch(sums, b, piece, values, error));
        add_to_row(a, z, y, values + piece.first);
        if (!is_new)
            TRY(put_back(sums, b, piece, values, error));
    }
    return is_new ? put_back(sums, b, all, values, error) : PLEAT_OK;
}

static void add_item(const void *shared, int64_t item, int thread)
{
    const adding *a = shared;
    pleat_error error;
    pleat_status none = PLEAT_OK;
    const pleat_status status =
        add_to_band(a, a->w->places[AXIS_D]->used.first + item / range_size(a->bands),
                    a->bands.first + item % range_size(a->bands), thread, &error);
    if (status != PLEAT_OK && atomic_compare_exchange_strong(a->status, &none, status) && a->error)
        *a->error = error;
}

pleat_status window_sums_add(window_sums *sums, const window *w, float share, const float *output,
                             pleat_error *error)
{
    const range planes = w->places[AXIS_D]->used, rows = w->places[AXIS_H]->used,
                columns = w->places[AXIS_W]->used;
    if (range_size(rows) == 0 || range_size(columns) == 0)
        return PLEAT_OK;
    const range bands = {rows.first / sums->band_rows, ceil_div(rows.end, sums->band_rows)};
    for (int64_t z = planes.first; z < planes.end; z++)
        for (int64_t index = bands.first; index < bands.end; index++)
            open_band(sums, band_at(sums, z, index));
    float *weight = sums->row_weights;
    for (int64_t x = columns.first; x < columns.end; x++)
        for (int64_t c = 0; c < sums->result.c; c++)
            *weight++ = weight_at(w->places[AXIS_W], x);
    _Atomic pleat_status status = PLEAT_OK;
    parallel_for(sums->threads, range_size(planes) * range_size(bands), add_item,
                 &(adding){sums, w, share, output, bands, &status, error});
    return status;
}

pleat_status window_sums_finish(window_sums *sums, range planes, int64_t end_row,
                                const band_sink *sink, pleat_error *error)
{
    const int64_t bands = end_row < sums->result.h ? end_row / sums->band_rows : sums->plane_bands;
    for (int64_t z = planes.first; z < planes.end; z++)
        for (int64_t index = 0; index < bands; index++) {
            band *b = band_at(sums, z, index);
            if (!b->home)
                continue;
            const range rows = rows_of(sums, index);
            float *values = values_of(sums, b, 0);
            TRY(fetch(sums, b, (range){0, range_size(rows) * sums->result.w * sums->result.c},
                      values, error));
            TRY(sink->take(sink->user, z, rows, values, error));
            b->home->spare[b->home->spare_count++] = b->slot;
            b->home = NULL;
        }
    return PLEAT_OK;
}
