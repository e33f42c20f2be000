#include "formats/safetensors.h"

#include <inttypes.h>
#include <math.h>

#include "base/arith.h"
#include "base/bf16.h"
#include "base/memory.h"
#include "comm/shared_file.h"
#include "formats/json.h"

#define METADATA "__metadata__"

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
        !json_is_array(shape) || begin < 0 || end < begin)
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
        if (json_array_size(json_object_get(entry, "shape")) > PLEAT_MAX_RANK)
            return FAIL(error, PLEAT_ERROR_DATA, "%s: tensor '%s' is over the limit of %d axes",
                        in->path, name, PLEAT_MAX_RANK);
        file->tensors[file->count].name = name;
        if (!parse_entry(entry, &file->tensors[file->count++]))
            return FAIL(error, PLEAT_ERROR_DATA,
                        "%s: tensor '%s' has a damaged entry in the header, or is over the limit "
                        "of 2^42 elements",
                        in->path, name);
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
    if (length > MAX_SAFETENSORS_HEADER)
        return FAIL(error, PLEAT_ERROR_DATA, "%s: the header is longer than the limit of %d bytes",
                    in->path, MAX_SAFETENSORS_HEADER);
    TRY(reader_expect(in, length, error));
    char *text = memory_alloc(length);
    if (!text)
        return FAIL_MEMORY(error, length, in->path);
    pleat_status status = reader_bytes(in, text, length, error);
    if (status == PLEAT_OK) {
        status = json_parse((slice){text, length}, "the header", &file->header, error);
        if (status != PLEAT_OK)
            error_prefix(error, "%s", in->path);
    }
    free(text);
    TRY(status);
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
        if (tensor->values) {
            const int64_t begin = tensor->begin + tensor->part.first * tensor->type.size;
            TRY(reader_skip(in, start + begin - in->position, error));
            TRY(reader_floats(in, tensor->type, tensor->values, range_size(tensor->part), error));
        }
        TRY(reader_skip(in, start + tensor->end - in->position, error));
    }
    return reader_finish(in, error);
}

void safetensors_free(safetensors *file)
{
    json_decref(file->header);
    free(file->tensors);
    *file = (safetensors){0};
}

typedef struct {
    const char *name, *spoken;
    int64_t size;
    uint16_t (*narrow)(float value);
    float too_large; /* the least that would round to infinity */
} written_type;

/* By falling range. */
static const written_type written_types[] = {
    [PLEAT_DTYPE_FP32] = {"F32", "fp32", 4, NULL, INFINITY},
    [PLEAT_DTYPE_BF16] = {"BF16", "bf16", 2, bf16_from_float, 0x1.ffp127F},
    [PLEAT_DTYPE_FP16] = {"F16", "fp16", 2, half_of_float, 65520},
};

static pleat_status check_range(const char *path, const stored_tensor *tensors, int64_t count,
                                const written_type *type, pleat_error *error)
{
    for (const stored_tensor *t = tensors; t < tensors + count && type->narrow; t++)
        for (int64_t i = 0; t->values && i < range_size(t->part); i++)
            if (fabsf(t->values[i]) >= type->too_large)
                return FAIL(error, PLEAT_ERROR_DATA,
                            "%s was not saved, because tensor '%s' holds %g, which is too large "
                            "for %s; use %s",
                            path, t->name, (double)t->values[i], type->spoken, type[-1].spoken);
    return PLEAT_OK;
}

/* NULL if memory runs out. */
static char *format_header(json_t *metadata, const stored_tensor *tensors, int64_t count,
                           const written_type *type)
{
    json_t *header = json_pack("{s:O}", METADATA, metadata);
    bool failed = !header;
    json_int_t offset = 0;
    for (const stored_tensor *tensor = tensors; tensor < tensors + count; tensor++) {
        json_t *shape = json_array();
        for (int axis = 0; axis < tensor->rank; axis++)
            failed |= json_array_append_new(shape, json_integer(tensor->shape[axis])) != 0;
        const json_int_t end = offset + type->size * tensor->count;
        failed |= json_object_set_new(header, tensor->name,
                                      json_pack("{s:s, s:o, s:[II]}", "dtype", type->name, "shape",
                                                shape, "data_offsets", offset, end)) != 0;
        offset = end;
    }
    char *text = failed ? NULL : json_to_text(json_incref(header), 17);
    json_decref(header);
    return text;
}

/* A lone process writes the file in order, so it may be a pipe. */
static pleat_status write_next(const shared_file *file, int64_t offset, const void *bytes,
                               int64_t size, pleat_error *error)
{
    return file->group->size == 1 ? pending_file_append(&file->pending, bytes, size, error)
                                  : shared_file_write(file, offset, bytes, size, error);
}

/* Blanks after the header align the values. */
static pleat_status write_header(const shared_file *file, const char *header, int64_t padded,
                                 pleat_error *error)
{
    const int64_t length = (int64_t)strlen(header);
    TRY(write_next(file, 0, &padded, 8, error));
    TRY(write_next(file, 8, header, length, error));
    return write_next(file, 8 + length, "        ", padded - length, error);
}

static pleat_status write_values(const shared_file *file, int64_t offset, const float *values,
                                 int64_t count, const written_type *type, pleat_error *error)
{
    if (!type->narrow)
        return write_next(file, offset, values, float_bytes(count), error);
    uint16_t narrowed[16 * 1024];
    for (int64_t first = 0; first < count; first += COUNT_OF(narrowed)) {
        const int64_t length = min64(COUNT_OF(narrowed), count - first);
        for (int64_t i = 0; i < length; i++)
            narrowed[i] = type->narrow(values[first + i]);
        TRY(write_next(file, offset + type->size * first, narrowed, type->size * length, error));
    }
    return PLEAT_OK;
}

static pleat_status write_parts(const shared_file *file, const char *header,
                                const stored_tensor *tensors, int64_t count,
                                const written_type *type, pleat_error *error)
{
    int64_t padded = round_up((int64_t)strlen(header), 8);
    comm_broadcast(file->group, &padded, sizeof padded, 0);
    if (file->group->rank == 0)
        TRY(write_header(file, header, padded, error));
    int64_t offset = 8 + padded;
    for (const stored_tensor *t = tensors; t < tensors + count; offset += type->size * t++->count)
        if (t->values)
            TRY(write_values(file, offset + type->size * t->part.first, t->values,
                             range_size(t->part), type, error));
    return PLEAT_OK;
}

pleat_status safetensors_save(const comm *group, const char *path, json_t *metadata,
                              const stored_tensor *tensors, int64_t count,
                              const pleat_save_options *options, pleat_error *error)
{
    const written_type *type = &written_types[options->dtype ? options->dtype : PLEAT_DTYPE_FP32];
    TRY(comm_agree(group, check_range(path, tensors, count, type, error), error));
    char *header = format_header(metadata, tensors, count, type);
    shared_file file;
    pleat_status status =
        comm_agree(group, header ? PLEAT_OK : FAIL_MEMORY(error, count * KIB, path), error);
    if (status == PLEAT_OK)
        status = shared_file_begin(group, path, &file, error);
    file.pending.keep_existing = options->keep_existing;
    if (status == PLEAT_OK)
        status = shared_file_finish(&file, write_parts(&file, header, tensors, count, type, error),
                                    error);
    free(header);
    return status;
}
