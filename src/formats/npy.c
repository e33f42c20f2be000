/* NumPy's format, versions 1 to 3. The header is a Python dictionary such as
 * {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }. */
#include <inttypes.h>
#include <stdio.h>

#include "base/arith.h"
#include "base/memory.h"
#include "base/save.h"
#include "formats/array.h"

#define MAGIC "\x93NUMPY"
enum { MAGIC_SIZE = 6 };

bool is_npy(const reader *in)
{
    return in->head_size >= MAGIC_SIZE && memcmp(in->head, MAGIC, MAGIC_SIZE) == 0;
}

/* The header from the value of `key` on; empty if there is no such key. */
static slice value_of(const char *header, const char *key)
{
    const char *name = strstr(header, key), *colon = name ? strchr(name, ':') : NULL;
    return slice_trim(slice_of(colon ? colon + 1 : ""));
}

static bool parse_type(slice text, element_type *type)
{
    if (text.length != 3 || !strchr("<>|=", text.start[0]) || !strchr("1248", text.start[2]))
        return false;
    type->big_endian = text.start[0] == '>';
    type->size = text.start[2] - '0';
    const char kind = text.start[1];
    type->kind = kind == 'u'   ? ELEMENT_UNSIGNED
                 : kind == 'i' ? ELEMENT_SIGNED
                 : kind == 'b' ? ELEMENT_BOOL
                               : ELEMENT_FLOAT;
    return type->kind != ELEMENT_FLOAT || (kind == 'f' && type->size > 1);
}

pleat_status npy_take_type(const char *dtype, element_type *type, pleat_error *error)
{
    return parse_type(slice_of(dtype), type)
               ? PLEAT_OK
               : FAIL(error, PLEAT_ERROR_ARGUMENT,
                      "elements of type '%.40s' are not real numbers of up to 64 bits", dtype);
}

static bool parse_shape(slice text, file_array *array)
{
    if (text.length == 0 || slice_cut(&text, "(").length != 0)
        return false;
    slice sizes = slice_cut(&text, ")");
    while (sizes.start) {
        slice size = slice_trim(slice_cut(&sizes, ","));
        if (size.length == 0 && !sizes.start)
            break;
        /* Python 2 wrote sizes as 28L. */
        if (array->rank == PLEAT_MAX_RANK ||
            !slice_to_sizes(slice_cut(&size, "L"), &array->shape[array->rank++], 1))
            return false;
    }
    return text.start;
}

static pleat_status parse_header(const char *path, const char *header, file_array *array,
                                 pleat_error *error)
{
    slice rest = value_of(header, "descr");
    const slice before = slice_cut(&rest, "'\""), type = slice_cut(&rest, "'\"");
    const slice order = value_of(header, "fortran_order");
    if (before.length > 0)
        return FAIL(error, PLEAT_ERROR_DATA, "%s: holds records; save a plain array of numbers",
                    path);
    if (order.length == 0 || !strchr("TF", order.start[0]) ||
        !parse_shape(value_of(header, "shape"), array))
        return FAIL(
            error, PLEAT_ERROR_DATA,
            "%s: the .npy header is damaged, or is over the limit of %d axes of under 2^31 entries",
            path, PLEAT_MAX_RANK);
    if (slice_equals(type, "|O"))
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: holds Python objects as a pickle, which pleat never loads; save a plain "
                    "array of numbers",
                    path);
    if (!parse_type(type, &array->type))
        return FAIL(
            error, PLEAT_ERROR_DATA,
            "%s: elements of type '%.*s' are not real numbers of up to 64 bits; save it as float32",
            path, SLICE_ARGS(type));
    array->column_major = order.start[0] == 'T' && array->rank > 1;
    return PLEAT_OK;
}

pleat_status npy_read_header(reader *in, file_array *array, pleat_error *error)
{
    uint8_t start[MAGIC_SIZE + 2];
    TRY(reader_bytes(in, start, sizeof start, error));
    const int version = start[MAGIC_SIZE];
    if (version < 1 || version > 3)
        return FAIL(error, PLEAT_ERROR_DATA, "%s: unknown .npy version %d", in->path, version);
    uint32_t length = 0;
    TRY(reader_bytes(in, &length, version == 1 ? 2 : 4, error));
    if (length > MAX_NPY_HEADER)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: the .npy header is longer than the limit of %d bytes", in->path,
                    MAX_NPY_HEADER);
    char header[MAX_NPY_HEADER + 1];
    TRY(reader_bytes(in, header, length, error));
    header[length] = '\0';
    return parse_header(in->path, header, array, error);
}

npy_header npy_make_header_of(element_type type, int rank, const int64_t *shape)
{
    enum { PREFIX = MAGIC_SIZE + 4, ALIGNMENT = 64 };
    npy_header header = {MAGIC "\1", 0};
    char *const text = header.bytes + PREFIX;
    const size_t room = sizeof header.bytes - PREFIX;
    const char kind = type.kind == ELEMENT_FLOAT ? 'f' : type.kind == ELEMENT_SIGNED ? 'i' : 'u';
    int length = snprintf(text, room, "{'descr': '<%c%d', 'fortran_order': False, 'shape': (", kind,
                          type.size);
    for (int axis = 0; axis < rank; axis++)
        length += snprintf(text + length, room - (size_t)length, "%" PRId64 ", ", shape[axis]);
    length += snprintf(text + length, room - (size_t)length, "), }");
    length += snprintf(text + length, room - (size_t)length, "%*s\n",
                       ALIGNMENT - 1 - (PREFIX + length) % ALIGNMENT, "");
    memcpy(text - sizeof(uint16_t), &(uint16_t){(uint16_t)length}, sizeof(uint16_t));
    header.size = PREFIX + length;
    return header;
}

npy_header npy_make_header(int value_bytes, int rank, const int64_t *shape)
{
    return npy_make_header_of((element_type){ELEMENT_FLOAT, value_bytes, false}, rank, shape);
}

void npy_make_column_major(npy_header *header)
{
    static const char before[] = "False", after[] = "True ";
    char *word = header->bytes;
    while (memcmp(word, before, sizeof before - 1) != 0)
        word++;
    memcpy(word, after, sizeof after - 1);
}

pleat_status npy_parts(const char *path, const pleat_tensor *tensor, npy_header *header,
                       file_part parts[2], pleat_error *error)
{
    int64_t count;
    if (tensor->rank < 0 || tensor->rank > PLEAT_MAX_RANK ||
        !checked_product(tensor->shape, (int)tensor->rank, &count))
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "%s: the tensor's rank or shape is impossible",
                    path);
    *header = npy_make_header(sizeof(float), (int)tensor->rank, tensor->shape);
    parts[0] = (file_part){header->bytes, (size_t)header->size};
    parts[1] = (file_part){tensor->values, (size_t)float_bytes(count)};
    return PLEAT_OK;
}

pleat_status npy_save(const char *path, const pleat_tensor *tensor, pleat_error *error)
{
    npy_header header;
    file_part parts[2];
    TRY(npy_parts(path, tensor, &header, parts, error));
    return save_file(path, parts, COUNT_OF(parts), error);
}
