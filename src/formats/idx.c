/* MNIST's format: two zero bytes, a type code, the rank, then big-endian sizes and values. */
#include "formats/array.h"

static const element_type types[] = {
    [0x08] = {ELEMENT_UNSIGNED, 1, true}, [0x09] = {ELEMENT_SIGNED, 1, true},
    [0x0b] = {ELEMENT_SIGNED, 2, true},   [0x0c] = {ELEMENT_SIGNED, 4, true},
    [0x0d] = {ELEMENT_FLOAT, 4, true},    [0x0e] = {ELEMENT_FLOAT, 8, true},
};

bool is_idx(const reader *in)
{
    const uint8_t *magic = in->head;
    return in->head_size >= 4 && magic[0] == 0 && magic[1] == 0 && magic[2] <= 0x0e &&
           types[magic[2]].size > 0 && magic[3] >= 1;
}

pleat_status idx_read_header(reader *in, file_array *array, pleat_error *error)
{
    uint8_t word[4];
    TRY(reader_bytes(in, word, sizeof word, error));
    if (word[3] > PLEAT_MAX_RANK)
        return FAIL(error, PLEAT_ERROR_DATA, "%s: an IDX array of %d axes is over the limit of %d",
                    in->path, word[3], PLEAT_MAX_RANK);
    array->type = types[word[2]];
    array->rank = word[3];
    for (int axis = 0; axis < array->rank; axis++) {
        TRY(reader_bytes(in, word, sizeof word, error));
        array->shape[axis] = (int64_t)word[0] << 24 | word[1] << 16 | word[2] << 8 | word[3];
    }
    return PLEAT_OK;
}
