#include "io/safetensors.h"

#include <inttypes.h>

#include "base/arith.h"
#include "base/memory.h"
#include "base/save.h"

#define METADATA "__metadata__"
#define MAX_HEADER 100000000 /* the format's own limit */

bool is_safetensors(const reader *in)
{
    return in->head_size > 8 && in->head[8] == '{' && memcmp(in->head + 4, "\0\0\0\0", 4) == 0;
}

static element_type type_named(const char *name)
{
    static const struct {
        const char *name;
        element_type type;
    } types[] = {
        {"F32", {ELEMENT_FLOAT, 4, false}},   {"F16", {ELEMENT_FLOAT, 2, false}},
        {"BF16", {ELEMENT_BFLOAT, 2, false}}, {"F64", {ELEMENT_FLOAT, 8, false}},
        {"I64", {ELEMENT_SIGNED, 8, false}},  {"I32", {ELEMENT_SIGNED, 4, false}},
    };
    for (int64_t i = 0; i < COUNT_OF(types); i++)
        if (strcmp(name, types[i].name) == 0)
            return types[i].type;
    return (element_type){0};
}

static bool parse_entry(json_t *entry, stored_tensor *tensor)
{
    const char *type;
    json_t *shape;
    json_int_t begin, end;
    if (json_unpack(entry, "{s:s, s:o, s:[II!]}", "dtype", &type, "shape", &shape, "data_offsets",
                    &begin, &end) ||
        !json_is_array(shape) || json_array_size(shape) > PLEAT_MAX_RANK || begin < 0 ||
        end < begin)
        return false;
    tensor->type = type_named(type);
    tensor->begin = begin;
    tensor->end = end;
    tensor->rank = (int)json_array_size(shape);
    for (int axis = 0; axis < tensor->rank; axis++) {
        const json_t *size = json_array_get(shape, (size_t)axis);
        tensor->shape[axis] = json_is_integer(size) ? json_integer_value(size) : -1;
    }
    return checked_product(tensor->shape, tensor->rank, &tensor->count) &&
           (tensor->type.size == 0 || tensor->count * tensor->type.size == end - begin);
}

static int by_position(const void *left, const void *right)
{
    const stored_tensor *a = left, *b = right;
    return a->begin != b->begin ? (a->begin > b->begin) - (a->begin < b->begin)
                                : (a->end > b->end) - (a->end < b->end);
}

static pleat_status list_tensors(const reader *in, safetensors *file, pleat_error *error)
{
    file->tensors = memory_zeroed((int64_t)json_object_size(file->header), sizeof *file->tensors);
    if (!file->tensors)
        return FAIL_MEMORY(error, json_object_size(file->header) * sizeof *file->tensors, in->path);
    const char *name;
    json_t *entry;
    json_object_foreach (file->header, name, entry) {
        if (strcmp(name, METADATA) == 0) {
            file->metadata = entry;
            continue;
        }
        file->tensors[file->count].name = name;
        if (!parse_entry(entry, &file->tensors[file->count++]))
            return FAIL(error, PLEAT_ERROR_DATA,
                        "%s: tensor '%s' has a damaged entry in the header", in->path, name);
    }
    qsort(file->tensors, (size_t)file->count, sizeof *file->tensors, by_position);
    int64_t end = 0;
    for (int64_t i = 0; i < file->count; end = file->tensors[i++].end)
        if (file->tensors[i].begin < end)
            return FAIL(error, PLEAT_ERROR_DATA, "%s: tensor '%s' overlaps another", in->path,
                        file->tensors[i].name);
    return reader_expect(in, end, error);
}

pleat_status safetensors_read_header(reader *in, safetensors *file, pleat_error *error)
{
    *file = (safetensors){0};
    if (!is_safetensors(in))
        return reader_wrong_format(in, "a safetensors file", error);
    int64_t length;
    TRY(reader_bytes(in, &length, sizeof length, error));
    if (length > MAX_HEADER)
        return FAIL(error, PLEAT_ERROR_DATA, "%s: the header is longer than the limit of %d bytes",
                    in->path, MAX_HEADER);
    TRY(reader_expect(in, length, error));
    char *text = memory_alloc(length);
    if (!text)
        return FAIL_MEMORY(error, length, in->path);
    json_error_t problem;
    const pleat_status status = reader_bytes(in, text, length, error);
    if (status == PLEAT_OK)
        file->header = json_loadb(text, (size_t)length, JSON_REJECT_DUPLICATES, &problem);
    free(text);
    TRY(status);
    if (!file->header)
        return FAIL(error, PLEAT_ERROR_DATA, "%s: the header is damaged: %s", in->path,
                    problem.text);
    return list_tensors(in, file, error);
}

stored_tensor *safetensors_find(const safetensors *file, const char *name)
{
    for (int64_t i = 0; i < file->count; i++)
        if (strcmp(file->tensors[i].name, name) == 0)
            return &file->tensors[i];
    return NULL;
}

pleat_status safetensors_read_values(reader *in, const safetensors *file, pleat_error *error)
{
    const int64_t start = in->position;
    for (const stored_tensor *tensor = file->tensors; tensor < file->tensors + file->count;
         tensor++) {
        if (tensor->values && tensor->type.size == 0)
            return FAIL(error, PLEAT_ERROR_DATA, "%s: tensor '%s' is not F32, F16, BF16 or F64",
                        in->path, tensor->name);
        TRY(reader_skip(in, start + (tensor->values ? tensor->begin : tensor->end) - in->position,
                        error));
        if (tensor->values)
            TRY(reader_floats(in, tensor->type, tensor->values, tensor->count, error));
    }
    return reader_finish(in, error);
}

void safetensors_free(safetensors *file)
{
    json_decref(file->header);
    free(file->tensors);
    *file = (safetensors){0};
}

/* NULL if memory runs out. */
static char *format_header(json_t *metadata, const stored_tensor *tensors, int64_t count)
{
    json_t *header = json_pack("{s:O}", METADATA, metadata);
    bool failed = !header;
    json_int_t offset = 0;
    for (const stored_tensor *tensor = tensors; tensor < tensors + count; tensor++) {
        json_t *shape = json_array();
        for (int axis = 0; axis < tensor->rank; axis++)
            failed |= json_array_append_new(shape, json_integer(tensor->shape[axis])) != 0;
        const json_int_t end = offset + float_bytes(tensor->count);
        failed |= json_object_set_new(header, tensor->name,
                                      json_pack("{s:s, s:o, s:[II]}", "dtype", "F32", "shape",
                                                shape, "data_offsets", offset, end)) != 0;
        offset = end;
    }
    char *text = failed ? NULL : json_dumps(header, JSON_COMPACT);
    json_decref(header);
    return text;
}

pleat_status safetensors_save(const char *path, json_t *metadata, const stored_tensor *tensors,
                              int64_t count, pleat_error *error)
{
    char *header = format_header(metadata, tensors, count);
    file_part *parts = memory_zeroed(count + 3, sizeof *parts);
    pleat_status status;
    if (header && parts) {
        /* Blanks after the header align the values. */
        const size_t length = strlen(header);
        const uint64_t padded = (uint64_t)round_up((int64_t)length, 8);
        parts[0] = (file_part){&padded, sizeof padded};
        parts[1] = (file_part){header, length};
        parts[2] = (file_part){"        ", padded - length};
        for (int64_t i = 0; i < count; i++)
            parts[3 + i] = (file_part){tensors[i].values, (size_t)float_bytes(tensors[i].count)};
        status = save_file(path, parts, count + 3, error);
    } else {
        status = FAIL_MEMORY(error, count * KIB, path);
    }
    free(header);
    free(parts);
    return status;
}
