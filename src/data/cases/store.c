#include "data/cases/store.h"

#include "base/memory.h"
#include "base/random.h"
#include "data/cases/case_set.h"
#include "data/cases/reader.h"

/* Rows up to this long cost less to read whole than a call of the system does. */
enum { SHORT_ROW_BYTES = 4096, SPAN_BYTES = 16 * SHORT_ROW_BYTES };

/* `first` is the slab's first voxel. */
static pleat_status put_slab(const case_store *store, const stored_array *array, int64_t first,
                             int64_t voxels, const void *values, pleat_error *error)
{
    const int64_t size = array->value_bytes;
    for (int64_t c = 0; c < array->shape.c; c++)
        TRY(spool_write(&store->bytes,
                        array->offset + (c * shape_pixels(array->shape) + first) * size,
                        (const char *)values + c * voxels * size, voxels * size, error));
    return PLEAT_OK;
}

/* Draws from a class's voxels as they pass. When the list is full, every second entry goes, and the
 * gaps double. */
typedef struct {
    spot_list list;
    int64_t gap, to_skip;
} spot_drawer;

typedef struct {
    spot_drawer classes[STORED_IGNORED];
    int64_t room, ignored;
    rng lots;
} spot_drawers;

static pleat_status draw_spot(spot_drawers *all, spot_drawer *d, int64_t voxel, pleat_error *error)
{
    spot_list *list = &d->list;
    if (!list->voxels && !(list->voxels = calloc((size_t)all->room, sizeof *list->voxels)))
        return FAIL_MEMORY(error, 8 * all->room, "the places of a class");
    d->gap = max64(d->gap, 1);
    if (list->count == all->room) {
        list->count /= 2;
        for (int64_t i = 0; i < list->count; i++)
            list->voxels[i] = list->voxels[2 * i + 1];
        d->gap *= 2;
    }
    list->voxels[list->count++] = voxel;
    d->to_skip = rng_below(&all->lots, 2 * d->gap - 1);
    return PLEAT_OK;
}

static pleat_status narrow_classes(const int32_t *classes, int64_t first, int64_t voxels,
                                   spot_drawers *all, uint8_t *bytes, pleat_error *error)
{
    for (int64_t i = 0, end = 0; i < voxels; i = end) {
        const int32_t class = classes[i];
        while (end < voxels && classes[end] == class)
            end++;
        memset(bytes + i, class < 0 ? STORED_IGNORED : class, (size_t)(end - i));
        if (class < 0) {
            all->ignored += end - i;
            continue;
        }
        spot_drawer *d = &all->classes[class];
        while (i + d->to_skip < end) {
            i += d->to_skip;
            TRY(draw_spot(all, d, first + i++, error));
        }
        d->to_skip -= end - i;
    }
    return PLEAT_OK;
}

static pleat_status keep_spots(spot_drawers *all, stored_case *c, pleat_error *error)
{
    int lists = 1;
    for (int class = 1; class < STORED_IGNORED; class ++)
        lists += all->classes[class].list.count > 0;
    if (!(c->spots = calloc((size_t)lists, sizeof *c->spots)))
        return FAIL_MEMORY(error, (size_t)lists * sizeof *c->spots, "the places of a class");
    c->is_mostly_ignored = 2 * all->ignored > shape_pixels(c->image.shape);
    for (int class = 0; class < STORED_IGNORED; class ++) {
        spot_list *list = &all->classes[class].list;
        if (class > 0 && list->count == 0)
            continue;
        c->spots[c->spot_lists++] = *list;
        *list = (spot_list){0};
    }
    return PLEAT_OK;
}

static pleat_status put_mask(const case_store *store, stored_case *c, case_reader *in,
                             spot_drawers *all, int threads, pleat_error *error)
{
    const tensor_shape shape = c->image.shape;
    uint8_t *bytes = (uint8_t *)in->values;
    for (int64_t slab = 0, first = 0; slab < slab_count(shape); slab++) {
        const int64_t voxels = slab_voxels(shape, slab);
        TRY(answer_read_classes(&in->answer, slab_at(shape, slab), threads, in->classes, error));
        TRY(narrow_classes(in->classes, first, voxels, all, bytes, error));
        TRY(put_slab(store, &c->answer, first, voxels, bytes, error));
        first += voxels;
    }
    return keep_spots(all, c, error);
}

static pleat_status put_image(const case_store *store, const stored_array *array,
                              prepared_scan *image, float *values, int threads, pleat_error *error)
{
    for (int64_t slab = 0, first = 0; slab < slab_count(array->shape); slab++) {
        const int64_t voxels = slab_voxels(array->shape, slab);
        TRY(prepared_read(image, slab_at(array->shape, slab), threads, values, error));
        TRY(put_slab(store, array, first, voxels, values, error));
        first += voxels;
    }
    return PLEAT_OK;
}

typedef struct {
    const case_store *store;
    const pleat_dataset *data;
    const scan_preparation *how;
} filling;

static pleat_status put_case(const void *shared, int64_t index, int threads, pleat_error *error)
{
    const filling *job = shared;
    const case_store *store = job->store;
    stored_case *c = &store->cases[index];
    spot_drawers all = {.room = 2 * clamp64(shape_pixels(c->image.shape) / 2048, 64, 32768)};
    case_reader in;
    pleat_status status = case_reader_open(job->data, index, job->how, &in, error);
    if (status == PLEAT_OK)
        status = put_image(store, &c->image, &in.image, in.values, threads, error);
    if (status == PLEAT_OK)
        status = in.answer.classes
                     ? put_mask(store, c, &in, &all, threads, error)
                     : put_image(store, &c->answer, &in.answer.scan, in.values, threads, error);
    for (int class = 0; class < STORED_IGNORED; class ++)
        free(all.classes[class].list.voxels);
    case_reader_close(&in);
    return status;
}

/* Gives an array its place from *bytes on, and moves that past it. */
static bool place_array(stored_array *array, int64_t *bytes)
{
    const tensor_shape shape = array->shape;
    int64_t values;
    array->offset = *bytes;
    return checked_product((const int64_t[]){shape.c, shape.d, shape.h, shape.w}, 4, &values) &&
           !__builtin_add_overflow(*bytes, round_up(values * array->value_bytes, sizeof(float)),
                                   bytes);
}

static pleat_status place_case(const filling *job, int64_t index, int64_t *bytes,
                               pleat_error *error)
{
    const scan_preparation *how = job->how;
    stored_case *c = &job->store->cases[index];
    regrid grid;
    TRY(case_grid(job->data, index, how, &grid, error));
    c->image = (stored_array){0, grid.shape, sizeof(float)};
    c->answer =
        (stored_array){0, target_shape(how, grid.shape), how->classes > 0 ? 1 : (int)sizeof(float)};
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        c->spacing[axis] = grid.spacing[axis] > 0
                               ? grid.spacing[axis] * (double)grid.turned.size[axis] /
                                     (double)grid.shape.size[axis]
                               : 1;
    return place_array(&c->image, bytes) && place_array(&c->answer, bytes)
               ? PLEAT_OK
               : FAIL(error, PLEAT_ERROR_DATA, "%s: the cases are too large", job->data->name);
}

pleat_status store_create(int threads, const pleat_dataset *data, const scan_preparation *how,
                          int64_t most_memory, case_store *store, pleat_error *error)
{
    const int64_t count = data->cases->count;
    *store = (case_store){.cases = memory_zeroed(count, sizeof *store->cases)};
    if (!store->cases)
        return FAIL_MEMORY(error, count * (int64_t)sizeof *store->cases, data->name);
    store->count = count;
    const filling job = {store, data, how};
    int64_t bytes = 0;
    for (int64_t i = 0; i < count; i++)
        TRY(place_case(&job, i, &bytes, error));
    TRY(spool_open(data->name, bytes, most_memory, &store->bytes, error));
    return for_each_case(threads, count, put_case, &job, error);
}

void store_free(case_store *store)
{
    for (int64_t i = 0; i < store->count; i++) {
        for (int k = 0; k < store->cases[i].spot_lists; k++)
            free(store->cases[i].spots[k].voxels);
        free(store->cases[i].spots);
    }
    free(store->cases);
    spool_close(&store->bytes);
    *store = (case_store){0};
}

/* Rows of `size` bytes, which lie `pitch` apart from `offset` on, and go `to_pitch` apart. */
typedef struct {
    int64_t offset, pitch, size, count, to_pitch;
} row_run;

static pleat_status read_rows(const case_store *store, row_run rows, char *to, pleat_error *error)
{
    char span[SPAN_BYTES];
    const bool by_spans = store->bytes.has_file && rows.pitch <= SHORT_ROW_BYTES;
    const int64_t at_once = by_spans ? SPAN_BYTES / rows.pitch : 1;
    for (int64_t first = 0; first < rows.count; first += at_once) {
        const int64_t count = min64(at_once, rows.count - first);
        TRY(spool_read(&store->bytes, rows.offset + first * rows.pitch,
                       by_spans ? span : to + first * rows.to_pitch,
                       (count - 1) * rows.pitch + rows.size, error));
        for (int64_t i = 0; by_spans && i < count; i++)
            memcpy(to + (first + i) * rows.to_pitch, span + i * rows.pitch, (size_t)rows.size);
    }
    return PLEAT_OK;
}

pleat_status store_read(const case_store *store, const stored_array *array, int64_t channel,
                        const range box[SPATIAL_AXES], void *to, pleat_error *error)
{
    const tensor_shape shape = array->shape;
    const tensor_region asked = {{channel, channel + 1}, {box[0], box[1], box[2]}},
                        inside = region_overlap(asked, whole_region(shape));
    const int64_t size = array->value_bytes;
    if (region_values(inside) < region_values(asked))
        memset(to, size == 1 ? STORED_IGNORED : 0, (size_t)(region_values(asked) * size));
    const range planes = inside.axes[AXIS_D], rows = inside.axes[AXIS_H], row = inside.axes[AXIS_W];
    const tensor_shape room = region_shape(asked);
    for (int64_t z = planes.first; z < planes.end && region_values(inside) > 0; z++) {
        const int64_t from = ((channel * shape.d + z) * shape.h + rows.first) * shape.w + row.first,
                      at = ((z - box[AXIS_D].first) * room.h + rows.first - box[AXIS_H].first) *
                               room.w +
                           row.first - box[AXIS_W].first;
        const row_run run = {array->offset + from * size, shape.w * size, range_size(row) * size,
                             range_size(rows), room.w * size};
        TRY(read_rows(store, run, (char *)to + at * size, error));
    }
    return PLEAT_OK;
}
