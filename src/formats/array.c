#include "formats/array.h"

#include <inttypes.h>

#include "base/arith.h"
#include "base/memory.h"

/* A band of the first axis at a time, so that the rows being written stay in cache. */
static inline void column_to_row_major(const file_array *array, int64_t size, const char *from,
                                       char *to)
{
    enum { BAND = 256 };
    const int64_t rows = array->shape[0], row_size = array->count / rows;
    for (int64_t first = 0; first < rows; first += BAND) {
        int64_t index[PLEAT_MAX_RANK] = {0};
        for (int64_t column = 0; column < row_size; column++) {
            int64_t at = 0;
            for (int axis = 1; axis < array->rank; axis++)
                at = at * array->shape[axis] + index[axis];
            for (int64_t row = first; row < min64(first + BAND, rows); row++)
                memcpy(to + (row * row_size + at) * size, from + (column * rows + row) * size,
                       (size_t)size);
            for (int axis = 1; axis < array->rank && ++index[axis] == array->shape[axis]; axis++)
                index[axis] = 0;
        }
    }
}

/* Leaves *values for the caller to free, even on failure. */
static pleat_status read_values(reader *in, const file_array *array, size_t size, void **values,
                                pleat_error *error)
{
    const int64_t bytes = array->count * (int64_t)size;
    TRY(reader_expect(in, array->count * array->type.size, error));
    if (bytes > MAX_LOADED_BYTES)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: an array of %s is over the limit of %d GiB; a folder of image files is "
                    "streamed, and may be of any size",
                    in->path, format_sizes(array->shape, array->rank).chars,
                    (int)(MAX_LOADED_BYTES >> 30));
    *values = memory_alloc(bytes);
    if (!*values)
        return FAIL_MEMORY(error, bytes, in->path);
    TRY(size == 1 ? reader_bytes(in, *values, bytes, error)
                  : reader_floats(in, array->type, *values, array->count, error));
    TRY(reader_finish(in, error));
    if (!array->column_major || array->count == 0)
        return PLEAT_OK;
    void *ordered = memory_alloc(bytes);
    if (!ordered)
        return FAIL_MEMORY(error, bytes, in->path);
    if (size == 1) /* a constant size spares a call for each element */
        column_to_row_major(array, 1, *values, ordered);
    else
        column_to_row_major(array, sizeof(float), *values, ordered);
    free(*values);
    *values = ordered;
    return PLEAT_OK;
}

pleat_status array_read(reader *in, bool keep_bytes, file_array *array, pleat_error *error)
{
    *array = (file_array){.format = is_npy(in) ? "npy" : "idx"};
    if (!is_npy(in) && !is_idx(in))
        return reader_wrong_format(in, "an IDX or .npy file", error);
    TRY(is_npy(in) ? npy_read_header(in, array, error) : idx_read_header(in, array, error));
    if (!checked_product(array->shape, array->rank, &array->count))
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: an array of %s is too large, over the limit of 2^42 elements; the header "
                    "may be damaged",
                    in->path, format_sizes(array->shape, array->rank).chars);
    const bool as_bytes =
        keep_bytes && array->type.kind == ELEMENT_UNSIGNED && array->type.size == 1;
    void *values = NULL;
    const pleat_status status =
        read_values(in, array, as_bytes ? 1 : sizeof(float), &values, error);
    if (status != PLEAT_OK)
        free(values);
    else if (as_bytes)
        array->bytes = values;
    else
        array->floats = values;
    return status;
}

pleat_status array_load(const char *path, bool keep_bytes, file_array *array, pleat_error *error)
{
    *array = (file_array){0};
    reader in;
    pleat_status status = reader_open(path, &in, error);
    if (status == PLEAT_OK)
        status = array_read(&in, keep_bytes, array, error);
    reader_close(&in);
    return status;
}

bool array_seems_channels_last(const file_array *array)
{
    enum { MOST_CHANNELS = 4 };
    const int64_t *end = array->shape + array->rank;
    return array->rank > 2 && end[-1] <= MOST_CHANNELS && min64(end[-2], end[-3]) > MOST_CHANNELS;
}

pleat_status check_channel_order(int64_t order, pleat_error *error)
{
    if (order >= 0 && order <= PLEAT_CHANNELS_FIRST)
        return PLEAT_OK;
    return FAIL(error, PLEAT_ERROR_ARGUMENT, "unknown channel order %" PRId64, order);
}
