#include "formats/onnx/message.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/save.h"
#include "formats/onnx/skim.h"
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

static void plain_free(void *unused, void *memory)
{
    free(memory);
}

/* Raw data are part of the file's bytes. */
static void free_unless_borrowed(void *user, void *memory)
{
    const text_buffer *bytes = user;
    if ((uintptr_t)memory - (uintptr_t)bytes->chars > bytes->length)
        free(memory);
}

static bool borrow_raw_data(const text_buffer *bytes, Onnx__Tensor *tensor)
{
    raw_place place;
    if (!tensor || !tensor->has_raw_data)
        return true;
    if (tensor->raw_data.len != sizeof place)
        return false;
    memcpy(&place, tensor->raw_data.data, sizeof place);
    if ((size_t)place.offset > bytes->length ||
        (size_t)place.size > bytes->length - (size_t)place.offset)
        return false;
    free(tensor->raw_data.data);
    tensor->raw_data =
        (ProtobufCBinaryData){(size_t)place.size, (uint8_t *)bytes->chars + place.offset};
    return true;
}

static bool borrow_all_raw_data(const onnx_file *file)
{
    const Onnx__Graph *g = file->model->graph;
    bool valid = true;
    for (size_t i = 0; g && i < g->n_initializer; i++)
        valid = valid && borrow_raw_data(&file->bytes, g->initializer[i]);
    for (size_t i = 0; g && i < g->n_node; i++)
        for (size_t j = 0; j < g->node[i]->n_attribute; j++)
            valid = valid && borrow_raw_data(&file->bytes, g->node[i]->attribute[j]->t);
    return valid;
}

/* A large plain file is read where the system caches it. False if it is none, or that fails. */
static bool map_file(const reader *in, onnx_file *file)
{
    const int64_t size = in->most_bytes;
    if (size < 8 * MIB || size > MAX_ONNX_BYTES || in->member || !gzdirect(in->file))
        return false;
    const int fd = open(in->path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    struct stat now;
    void *bytes = fstat(fd, &now) == 0 && now.st_size == size
                      ? mmap(NULL, (size_t)size, PROT_READ, MAP_PRIVATE, fd, 0)
                      : MAP_FAILED;
    close(fd);
    file->is_mapped = bytes != MAP_FAILED;
    if (file->is_mapped)
        file->bytes = (text_buffer){.chars = bytes, .length = (size_t)size};
    return file->is_mapped;
}

static pleat_status unpack(reader *in, onnx_file *file, pleat_error *error)
{
    uint8_t *outline;
    int64_t size;
    if (!map_file(in, file))
        TRY(reader_rest(in, MAX_ONNX_BYTES, &file->bytes, error));
    TRY(skim_file(in->path, (slice){file->bytes.chars, (int64_t)file->bytes.length}, &outline,
                  &size, error));
    bool exhausted = false;
    ProtobufCAllocator allocator = {watched_alloc, plain_free, &exhausted};
    file->model = outline ? onnx__model__unpack(&allocator, (size_t)size, outline) : NULL;
    free(outline);
    if (file->model && borrow_all_raw_data(file))
        return PLEAT_OK;
    return exhausted ? FAIL_MEMORY(error, file->bytes.length + 2 * (size_t)size, in->path)
                     : FAIL(error, PLEAT_ERROR_DATA,
                            "%s: truncated or damaged ONNX; fetch the file again", in->path);
}

pleat_status message_read(reader *in, onnx_file *file, pleat_error *error)
{
    *file = (onnx_file){0};
    const pleat_status status = unpack(in, file, error);
    if (status != PLEAT_OK)
        message_free(file);
    return status;
}

void message_free(onnx_file *file)
{
    ProtobufCAllocator allocator = {.free = free_unless_borrowed, .allocator_data = &file->bytes};
    onnx__model__free_unpacked(file->model, &allocator);
    if (file->is_mapped)
        munmap(file->bytes.chars, file->bytes.length);
    else
        free(file->bytes.chars);
    *file = (onnx_file){0};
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
