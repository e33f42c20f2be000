#include "formats/onnx/census.h"

#include "base/limits.h"
#include "formats/onnx/onnx.pb-c.h"

typedef struct {
    int64_t nodes, fields;
} census;

static slice take_bytes(slice *rest, uint64_t wanted)
{
    const slice taken = {rest->start,
                         wanted < (uint64_t)rest->length ? (int64_t)wanted : rest->length};
    *rest = (slice){rest->start + taken.length, rest->length - taken.length};
    return taken;
}

static uint64_t take_varint(slice *rest)
{
    uint64_t value = 0;
    for (int shift = 0; shift < 64 && rest->length > 0; shift += 7) {
        const uint8_t byte = (uint8_t)take_bytes(rest, 1).start[0];
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            break;
    }
    return value;
}

/* The schema bounds the depth of this recursion. */
static void count_fields(const ProtobufCMessageDescriptor *kind, slice rest, census *found)
{
    found->nodes += kind == &onnx__node__descriptor;
    while (rest.length > 0 && found->nodes <= MAX_ONNX_NODES &&
           ++found->fields <= MAX_ONNX_FIELDS) {
        const uint64_t tag = take_varint(&rest), type = tag & 7;
        if (type == PROTOBUF_C_WIRE_TYPE_VARINT) {
            take_varint(&rest);
        } else if (type != PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED) {
            take_bytes(&rest, type == PROTOBUF_C_WIRE_TYPE_64BIT ? 8 : 4);
        } else {
            const slice content = take_bytes(&rest, take_varint(&rest));
            const ProtobufCFieldDescriptor *field =
                protobuf_c_message_descriptor_get_field(kind, (unsigned)(tag >> 3));
            if (field && field->type == PROTOBUF_C_TYPE_MESSAGE)
                count_fields(field->descriptor, content, found);
        }
    }
}

pleat_status check_census(const char *path, slice file, pleat_error *error)
{
    census found = {0};
    count_fields(&onnx__model__descriptor, file, &found);
    if (found.nodes > MAX_ONNX_NODES)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED, "%s: the graph is over the limit of %d nodes",
                    path, MAX_ONNX_NODES);
    if (found.fields > MAX_ONNX_FIELDS)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                    "%s: damaged ONNX, or over the limit of %d protobuf fields", path,
                    MAX_ONNX_FIELDS);
    return PLEAT_OK;
}
