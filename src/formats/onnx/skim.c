#include "formats/onnx/skim.h"

#include "base/limits.h"
#include "base/memory.h"
#include "formats/onnx/onnx.pb-c.h"

enum { LENGTH_BYTES = 5 }; /* of every length in an outline, so that it can be filled in later */

typedef struct {
    const char *file;
    int64_t nodes, fields;
    bool is_damaged;
    uint8_t *outline; /* NULL while only counting */
    int64_t size;
} skim;

static slice take_bytes(skim *s, slice *rest, uint64_t wanted)
{
    const bool fits = wanted <= (uint64_t)rest->length;
    const slice taken = {rest->start, fits ? (int64_t)wanted : rest->length};
    *rest = (slice){rest->start + taken.length, rest->length - taken.length};
    s->is_damaged |= !fits;
    return taken;
}

static uint64_t take_varint(skim *s, slice *rest)
{
    uint64_t value = 0;
    for (int shift = 0; shift < 64 && rest->length > 0; shift += 7) {
        const uint8_t byte = (uint8_t)take_bytes(s, rest, 1).start[0];
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    s->is_damaged = true;
    return value;
}

static void put_bytes(skim *s, const void *bytes, int64_t size)
{
    if (s->outline)
        memcpy(s->outline + s->size, bytes, (size_t)size);
    s->size += size;
}

static void skim_message(const ProtobufCMessageDescriptor *kind, slice rest, skim *s);

/* `field` is NULL if the schema lacks it. The schema also bounds the depth of the recursion. */
static void put_content(const ProtobufCFieldDescriptor *field, slice content, skim *s)
{
    const int64_t start = s->size += LENGTH_BYTES;
    const raw_place place = {content.start - s->file, content.length};
    if (field && field->type == PROTOBUF_C_TYPE_MESSAGE)
        skim_message(field->descriptor, content, s);
    else if (field && field->type == PROTOBUF_C_TYPE_BYTES && strcmp(field->name, "raw_data") == 0)
        put_bytes(s, &place, sizeof place);
    else
        put_bytes(s, content.start, content.length);
    for (int i = 0; s->outline && i < LENGTH_BYTES; i++)
        s->outline[start - LENGTH_BYTES + i] =
            (uint8_t)(((s->size - start) >> 7 * i & 0x7f) | (i + 1 < LENGTH_BYTES ? 0x80 : 0));
}

static void skim_message(const ProtobufCMessageDescriptor *kind, slice rest, skim *s)
{
    s->nodes += kind == &onnx__node__descriptor;
    while (rest.length > 0 && s->nodes <= MAX_ONNX_NODES && ++s->fields <= MAX_ONNX_FIELDS) {
        const char *start = rest.start;
        const uint64_t tag = take_varint(s, &rest), type = tag & 7;
        if (type == PROTOBUF_C_WIRE_TYPE_VARINT)
            take_varint(s, &rest);
        else if (type != PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED)
            take_bytes(s, &rest, type == PROTOBUF_C_WIRE_TYPE_64BIT ? 8 : 4);
        put_bytes(s, start, rest.start - start);
        if (type == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED)
            put_content(protobuf_c_message_descriptor_get_field(kind, (unsigned)(tag >> 3)),
                        take_bytes(s, &rest, take_varint(s, &rest)), s);
    }
}

pleat_status skim_file(const char *path, slice file, uint8_t **outline, int64_t *size,
                       pleat_error *error)
{
    skim found = {.file = file.start};
    *outline = NULL;
    skim_message(&onnx__model__descriptor, file, &found);
    if (found.nodes > MAX_ONNX_NODES)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED, "%s: the graph is over the limit of %d nodes",
                    path, MAX_ONNX_NODES);
    if (found.fields > MAX_ONNX_FIELDS)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                    "%s: damaged ONNX, or over the limit of %d protobuf fields", path,
                    MAX_ONNX_FIELDS);
    *size = found.size;
    if (found.is_damaged)
        return PLEAT_OK;
    if (!(*outline = memory_alloc(*size)))
        return FAIL_MEMORY(error, *size, path);
    skim_message(&onnx__model__descriptor, file, &(skim){.file = file.start, .outline = *outline});
    return PLEAT_OK;
}
