/* Unrolling a plane of floats along its rows. */
#include "kernels/isa/phases.h"

/* Lane l of a strided vector is lane `lane[l]` of vector `vector[l]` in memory. */
typedef struct {
    ivec lane, vector;
} lane_sources;

INLINE vec load_strided(const float *from, int64_t step, int64_t count, const lane_sources *sources)
{
    const int64_t reach = (count - 1) * step + 1;
    vec v = vec_permute(vec_load_n(from, reach), sources->lane);
    for (int64_t at = LANES; at < reach; at += LANES)
        v = vec_select(sources->vector == (int32_t)(at / LANES),
                       vec_permute(vec_load_n(from + at, reach - at), sources->lane), v);
    return v;
}

/* It writes whole vectors. */
INLINE void copy_strided(const float *from, int64_t step, int64_t count,
                         const lane_sources *sources, float *to)
{
    for (; count > 0; count -= LANES, from += LANES * step, to += LANES) {
        if (step == 1)
            vec_store(to, vec_load_n(from, count));
        else if (count >= LANES)
            vec_store(to, load_strided(from, step, LANES, sources));
        else
            vec_store(to, load_strided(from, step, count, sources));
    }
}

INLINE void clear(float *to, int64_t count)
{
    for (int64_t at = 0; at < count; at += LANES) {
        vec_store(to + at, vec_zero());
        OPAQUE(to); /* a call of memset would take longer */
    }
}

/* It writes from left to right, so that each store mends what the last one spilled. */
INLINE void unroll_copy(const unrolled_plane *u, int64_t step, const float *plane, int64_t origin,
                        const lane_sources *sources, float *to)
{
    const range inside = {ceil_div(max64(-origin, 0), step),
                          ceil_div(max64(u->cols - origin, 0), step)};
    int64_t row = u->first_row * u->row_step + u->row_origin;
    for (int64_t col = u->first_col, left = u->count; left > 0; col = 0, row += u->row_step) {
        const int64_t end = min64(u->width, col + left), first = clamp64(inside.first, col, end),
                      last = plane && row >= 0 && row < u->rows ? clamp64(inside.end, first, end)
                                                                : first;
        if (first > col)
            clear(to, first - col);
        if (last > first) {
            const float *from = plane + row * u->cols + origin + first * step;
            if (step < LANES)
                copy_strided(from, step, last - first, sources, to + first - col);
            for (int64_t i = 0; step >= LANES && i < last - first; i++)
                to[first - col + i] = from[i * step];
        }
        clear(to + last - col, end - last);
        to += end - col;
        left -= end - col;
    }
    vec_store(to, vec_zero());
}

void KERNEL(unroll_plane)(const unrolled_plane *shape, const float *plane, float *copies)
{
    const unrolled_plane u = *shape;
    ivec places;
    FOR_UNROLLED (lane, LANES)
        places[lane] = (int32_t)lane;
    places *= (int32_t)min64(u.col_step, LANES);
    const lane_sources sources = {places % LANES, places / LANES};
    for (int64_t i = 0; i < u.copies; i++, copies += u.copy_floats) {
        if (u.col_step == 1)
            unroll_copy(&u, 1, plane, u.col_origin + i, &sources, copies);
        else if (u.col_step == 2)
            unroll_copy(&u, 2, plane, u.col_origin + i, &sources, copies);
        else
            unroll_copy(&u, u.col_step, plane, u.col_origin + i, &sources, copies);
    }
}
