#include "data/cases/warp.h"

#include <math.h>

#include "base/memory.h"

/* Voxel p of the patch lies at origin + p[0] * steps[0] + p[1] * steps[1] + p[2] * steps[2] in a
 * box of the case. */
typedef struct {
    tensor_shape patch;
    range box[SPATIAL_AXES];
    int64_t sizes[SPATIAL_AXES], strides[SPATIAL_AXES]; /* of the box */
    double origin[SPATIAL_AXES], steps[SPATIAL_AXES][SPATIAL_AXES];
} patch_map;

static patch_map map_patch(const patch_pose *pose, tensor_shape patch, tensor_shape whole)
{
    patch_map map = {.patch = patch};
    for (int a = SPATIAL_AXES - 1; a >= 0; a--) {
        const double centre = (double)pose->first[a] + (double)(patch.size[a] - 1) / 2;
        double reach = 0;
        map.origin[a] = centre;
        for (int b = 0; b < SPATIAL_AXES; b++) {
            const int from = pose->turn.from[b];
            const double step = pose->interpolates ? pose->matrix[a][from] : a == from,
                         half = (double)(patch.size[b] - 1) / 2;
            map.steps[b][a] = pose->turn.back[b] ? -step : step;
            map.origin[a] -= map.steps[b][a] * half;
            reach += fabs(step) * half;
        }
        range *box = &map.box[a];
        *box = (range){pose->first[a], pose->first[a] + patch.size[a]};
        /* One voxel outside the case stands for all that lie further out. */
        if (pose->interpolates && patch.size[a] > 1) {
            box->first = clamp64((int64_t)floor(centre - reach), -1, whole.size[a] - 1);
            box->end =
                clamp64((int64_t)floor(centre + reach) + 2, box->first + 2, whole.size[a] + 1);
        }
        map.origin[a] -= (double)box->first;
        map.sizes[a] = range_size(*box);
        map.strides[a] = a == AXIS_W ? 1 : map.strides[a + 1] * map.sizes[a + 1];
    }
    return map;
}

static inline float class_value(uint8_t class)
{
    return class == STORED_IGNORED ? -1.0F : (float)class;
}

static void copy_exactly(const patch_map *map, const void *box, bool is_mask, float *to)
{
    int64_t first = 0, steps[SPATIAL_AXES] = {0};
    for (int a = 0; a < SPATIAL_AXES; a++) {
        first += llround(map->origin[a]) * map->strides[a];
        for (int b = 0; b < SPATIAL_AXES; b++)
            steps[b] += llround(map->steps[b][a]) * map->strides[a];
    }
    const tensor_shape patch = map->patch;
    for (int64_t row = 0; row < patch.d * patch.h; row++, to += patch.w) {
        const int64_t at = first + row / patch.h * steps[AXIS_D] + row % patch.h * steps[AXIS_H];
        for (int64_t x = 0; is_mask && x < patch.w; x++)
            to[x] = class_value(((const uint8_t *)box)[at + x * steps[AXIS_W]]);
        for (int64_t x = 0; !is_mask && x < patch.w; x++)
            to[x] = ((const float *)box)[at + x * steps[AXIS_W]];
    }
}

enum { STRETCH = 64, CORNERS = 8 };

/* Some voxels of a row: the first corner of the cell that each lies in, and how far into it. */
typedef struct {
    int32_t cells[SPATIAL_AXES][STRETCH];
    float shares[SPATIAL_AXES][STRETCH];
} stretch;

static void locate(const patch_map *map, int64_t row, int64_t first, stretch *s)
{
    const int64_t z = row / map->patch.h, y = row % map->patch.h;
    for (int a = 0; a < SPATIAL_AXES; a++) {
        const float start = (float)(map->origin[a] + (double)z * map->steps[AXIS_D][a] +
                                    (double)y * map->steps[AXIS_H][a] +
                                    (double)first * map->steps[AXIS_W][a]),
                    step = (float)map->steps[AXIS_W][a], last = (float)(map->sizes[a] - 1);
        const int32_t last_cell = (int32_t)max64(map->sizes[a] - 2, 0);
#pragma omp simd
        for (int i = 0; i < STRETCH; i++) {
            const float exact = start + (float)i * step;
            const float raised = exact > 0 ? exact : 0, place = raised < last ? raised : last;
            const int32_t whole = (int32_t)place, cell = whole < last_cell ? whole : last_cell;
            s->cells[a][i] = cell;
            s->shares[a][i] = place - (float)cell;
        }
    }
}

static inline float between(float a, float b, float share)
{
    return a + share * (b - a);
}

/* `next` leads to the following voxel along each axis; it is 0 where the box has only one. */
static inline float blend(const float *at, const int64_t *next, const stretch *s, int i)
{
    const float x = s->shares[AXIS_W][i], y = s->shares[AXIS_H][i];
    const int64_t w = next[AXIS_W], h = next[AXIS_H], d = next[AXIS_D];
    const float near = between(between(at[0], at[w], x), between(at[h], at[h + w], x), y);
    if (d == 0)
        return near;
    at += d;
    return between(near, between(between(at[0], at[w], x), between(at[h], at[h + w], x), y),
                   s->shares[AXIS_D][i]);
}

static inline uint8_t vote(const uint8_t *at, const int64_t *next, const stretch *s, int i)
{
    const int64_t w = next[AXIS_W], h = next[AXIS_H], d = next[AXIS_D];
    const uint8_t classes[CORNERS] = {at[0], at[w],     at[h],     at[h + w],
                                      at[d], at[d + w], at[d + h], at[d + h + w]};
    uint64_t all;
    memcpy(&all, classes, sizeof all);
    if (all == classes[0] * 0x0101010101010101U)
        return classes[0];
    float weights[CORNERS] = {0};
    int best = 0;
    for (int corner = 0; corner < CORNERS; corner++) {
        float weight = 1;
        for (int a = 0; a < SPATIAL_AXES; a++)
            weight *= corner >> (AXIS_W - a) & 1 ? s->shares[a][i] : 1 - s->shares[a][i];
        int first = 0;
        while (classes[first] != classes[corner])
            first++;
        weights[first] += weight;
        best = weights[first] > weights[best] ? first : best;
    }
    return classes[best];
}

static void interpolate(const patch_map *map, const void *box, bool is_mask, float *to)
{
    const tensor_shape patch = map->patch;
    int64_t next[SPATIAL_AXES];
    for (int a = 0; a < SPATIAL_AXES; a++)
        next[a] = map->sizes[a] > 1 ? map->strides[a] : 0;
    stretch s;
    for (int64_t row = 0; row < patch.d * patch.h; row++) {
        for (int64_t first = 0; first < patch.w; first += STRETCH) {
            locate(map, row, first, &s);
            for (int i = 0, count = (int)min64(STRETCH, patch.w - first); i < count; i++) {
                const int64_t at = s.cells[AXIS_D][i] * next[AXIS_D] +
                                   s.cells[AXIS_H][i] * next[AXIS_H] + s.cells[AXIS_W][i];
                *to++ = is_mask ? class_value(vote((const uint8_t *)box + at, next, &s, i))
                                : blend((const float *)box + at, next, &s, i);
            }
        }
    }
}

pleat_status cut_patch(const case_store *store, const stored_array *array, const patch_pose *pose,
                       tensor_shape patch, float *to, pleat_error *error)
{
    const patch_map map = map_patch(pose, patch, array->shape);
    const int64_t bytes = map.sizes[AXIS_D] * map.strides[AXIS_D] * array->value_bytes;
    void *box = malloc((size_t)bytes);
    pleat_status status = box ? PLEAT_OK : FAIL_MEMORY(error, bytes, "a patch");
    for (int64_t c = 0; c < array->shape.c && status == PLEAT_OK; c++) {
        status = store_read(store, array, c, map.box, box, error);
        if (status == PLEAT_OK)
            (pose->interpolates ? interpolate : copy_exactly)(&map, box, array->value_bytes == 1,
                                                              to + c * shape_pixels(patch));
    }
    free(box);
    return status;
}
