#include "data/regrid/taps.h"

#include "base/memory.h"

bool taps_make(int64_t from_size, int64_t to_size, axis_taps *taps)
{
    const int64_t most = from_size == to_size ? 1 : ceil_div(from_size, to_size) + 1;
    *taps = (axis_taps){from_size, to_size, most, memory_zeroed(to_size, sizeof(range)),
                        memory_zeroed(to_size * most, sizeof(float))};
    if (!taps->sources || !taps->weights)
        return false;
    /* In units that make every edge a whole number. */
    const int64_t cell = 2 * to_size, reach = max64(from_size, to_size);
    for (int64_t i = 0; i < to_size; i++) {
        const int64_t centre = (2 * i + 1) * from_size;
        const range box = {max64(centre - reach, 0), min64(centre + reach, cell * from_size)};
        const range sources = {box.first / cell, (box.end - 1) / cell + 1};
        taps->sources[i] = sources;
        for (int64_t j = sources.first; j < sources.end; j++) {
            const int64_t covered = min64(box.end, (j + 1) * cell) - max64(box.first, j * cell);
            taps->weights[i * most + j - sources.first] =
                (float)((double)covered / (double)range_size(box));
        }
    }
    return true;
}

void taps_free(axis_taps *taps)
{
    free(taps->sources);
    free(taps->weights);
}

range taps_users(const axis_taps *taps, int64_t source)
{
    const int64_t nearest = (2 * source + 1) * taps->to_size / (2 * taps->from_size);
    range users = {nearest, nearest + 1};
    while (users.first > 0 && taps->sources[users.first - 1].end > source)
        users.first--;
    while (users.end < taps->to_size && taps->sources[users.end].first <= source)
        users.end++;
    return users;
}

/* A constant count of channels unrolls. */
static inline __attribute__((always_inline)) void apply(const axis_taps *taps, range voxels,
                                                        int64_t channels, const float *from,
                                                        int64_t first, int64_t pitch, float *to)
{
    enum { FEW = 4 };
    for (int64_t x = voxels.first; x < voxels.end; x++, to += channels) {
        const float *const weights = taps->weights + x * taps->most;
        const float *const values = from + (taps->sources[x].first - first) * pitch;
        const int64_t count = range_size(taps->sources[x]);
        for (int64_t j = 0; channels > FEW && j < count; j++)
            add_weighted(to, j == 0, weights[j], values + j * pitch, channels);
        for (int64_t c = 0; channels <= FEW && c < channels; c++) {
            float sum = weights[0] * values[c];
            for (int64_t j = 1; j < count; j++)
                sum += weights[j] * values[j * pitch + c];
            to[c] = sum;
        }
    }
}

void taps_apply(const axis_taps *taps, range voxels, int64_t channels, const float *from,
                int64_t first, int64_t pitch, float *to)
{
    if (channels == 1)
        apply(taps, voxels, 1, from, first, pitch, to);
    else
        apply(taps, voxels, channels, from, first, pitch, to);
}
