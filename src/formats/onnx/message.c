#include "formats/onnx/message.h"

#include "base/memory.h"
#include "base/save.h"
#include "formats/onnx/census.h"
#include "formats/safetensors.h"

/* ONNX has no magic number, but writers put fields in order: first the IR version, a small number,
 * then the tag of another field of Model. */
bool is_onnx(const reader *in)
{
    static const uint8_t later_tags[] = {0x12, 0x1a, 0x22, 0x28, 0x32, 0x3a, 0x42, 0x72};
    return in->head_size >= 3 && in->head[0] == 0x08 && in->head[1] < 0x80 &&
           memchr(later_tags, in->head[2], sizeof later_tags) && !is_safetensors(in);
}

/* protobuf-c returns NULL for damage and for a lack of memory alike; this tells them apart. */
static void *watched_alloc(void *exhausted, size_t size)
{
    void *memory = memory_can_hold((int64_t)size) ? malloc(size) : NULL;
    *(bool *)exhausted |= !memory && size > 0;
    return memory;
}

static void watched_free(void *exhausted, void *memory)
{
    free(memory);
}

pleat_status message_read(reader *in, Onnx__Model **message, pleat_error *error)
{
    text_buffer bytes = {0};
    bool exhausted = false;
    ProtobufCAllocator allocator = {watched_alloc, watched_free, &exhausted};
    pleat_status status = reader_rest(in, MAX_ONNX_BYTES, &bytes, error);
    if (status == PLEAT_OK)
        status = check_census(in->path, (slice){bytes.chars, (int64_t)bytes.length}, error);
    if (status == PLEAT_OK)
        *message = onnx__model__unpack(&allocator, bytes.length, (const uint8_t *)bytes.chars);
    free(bytes.chars);
    TRY(status);
    if (*message)
        return PLEAT_OK;
    return exhausted ? FAIL_MEMORY(error, 2 * bytes.length, in->path)
                     : FAIL(error, PLEAT_ERROR_DATA,
                            "%s: truncated or damaged ONNX; fetch the file again", in->path);
}

/* Collects a packed message as parts of a file: the weights where they lie, and copies of all that
 * comes between them. While `parts` is NULL it only counts. */
typedef struct {
    ProtobufCBuffer buffer;
    uintptr_t weights;
    size_t weight_bytes;
    file_part *parts;
    uint8_t *copies;
    int64_t part_count, copied;
    bool copying; /* the last part is a copy, and can grow */
} part_collector;

static void collect(ProtobufCBuffer *buffer, size_t size, const uint8_t *bytes)
{
    part_collector *c = (part_collector *)buffer;
    if (size == 0)
        return;
    const bool copy = (uintptr_t)bytes - c->weights >= c->weight_bytes;
    c->part_count += !(copy && c->copying);
    c->copying = copy;
    if (c->parts) {
        file_part *last = &c->parts[c->part_count - 1];
        const void *kept = copy ? memcpy(c->copies + c->copied, bytes, size) : bytes;
        *last = (file_part){last->bytes ? last->bytes : kept, last->size + size};
    }
    c->copied += copy ? (int64_t)size : 0;
}

pleat_status message_save(const Onnx__Model *message, const void *weights, size_t size,
                          const char *path, pleat_error *error)
{
    const int64_t file_bytes = (int64_t)onnx__model__get_packed_size(message);
    if (file_bytes > MAX_ONNX_BYTES)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                    "%s: the model takes %.2f GiB, and an ONNX file holds under 2; keep it as "
                    "safetensors",
                    path, (double)file_bytes / (1024 * MIB));
    part_collector counted = {{collect}, .weights = (uintptr_t)weights, .weight_bytes = size};
    part_collector c = counted;
    onnx__model__pack_to_buffer(message, &counted.buffer);
    c.parts = memory_zeroed(counted.part_count, sizeof *c.parts);
    c.copies = memory_alloc(counted.copied);
    pleat_status status = c.parts && c.copies ? PLEAT_OK : FAIL_MEMORY(error, counted.copied, path);
    if (status == PLEAT_OK) {
        onnx__model__pack_to_buffer(message, &c.buffer);
        status = save_file(path, c.parts, c.part_count, error);
    }
    free(c.parts);
    free(c.copies);
    return status;
}

const char *entry_value(Onnx__Entry *const *entries, size_t count, const char *key)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(entries[i]->key, key) == 0)
            return entries[i]->value;
    return NULL;
}
