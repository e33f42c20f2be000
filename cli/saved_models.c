/* What kind of model a file holds, from its first bytes alone. */
#include <string.h>

#include "scores.h"

#define ONNX_PRODUCER "\x12\x05pleat"

/* `file` is at the JSON header. One that is damaged may still be worth keeping. */
static saved_model kind_of_safetensors(FILE *file)
{
    json_t *header = json_loadf(file, JSON_DISABLE_EOF_CHECK, NULL);
    const json_t *metadata = json_object_get(header, "__metadata__");
    const saved_model kind = json_object_get(metadata, "pleat.training") ? MODEL_WITH_RUN
                             : json_object_get(metadata, "pleat.format") ? EXPORTED_MODEL
                                                                         : FOREIGN_MODEL;
    json_decref(header);
    return kind;
}

/* An ONNX file begins with its IR version, and then the tag of another field of ModelProto, which
 * is the producer's name if it has one. */
static saved_model kind_of_onnx(const unsigned char start[static 9])
{
    if (start[0] != 0x08 || start[1] > 0x7f || !start[2] ||
        !strchr("\x12\x1a\x22\x28\x32\x3a\x42", start[2]))
        return NO_MODEL;
    return memcmp(start + 2, ONNX_PRODUCER, 7) == 0 ? EXPORTED_MODEL : FOREIGN_MODEL;
}

/* A safetensors header follows its length, of 8 bytes and far below 2^32. */
static bool is_at_json_header(const unsigned char start[static 9], FILE *file)
{
    return memcmp(start + 4, "\0\0\0\0{", 5) == 0 && ungetc('{', file) != EOF;
}

static pleat_task task_of_safetensors(FILE *file)
{
    json_t *header = json_loadf(file, JSON_DISABLE_EOF_CHECK, NULL);
    const json_t *metadata = json_object_get(header, "__metadata__"),
                 *of_scans = json_object_get(metadata, "pleat.scans");
    const char *text =
        json_string_value(of_scans ? of_scans : json_object_get(metadata, "pleat.task"));
    json_t *object = text ? json_loads(text, 0, NULL) : NULL;
    const char *name = json_string_value(json_object_get(object, "task"));
    pleat_task task = PLEAT_TASK_AUTO;
    for (pleat_task other = PLEAT_TASK_SEGMENT; name && other <= PLEAT_TASK_REGRESSION; other++)
        task = strcmp(name, task_text(other)) == 0 ? other : task;
    json_decref(object);
    json_decref(header);
    return task;
}

pleat_task saved_task_at(const char *path)
{
    FILE *file = is_regular_file(path) ? fopen(path, "rbe") : NULL;
    if (!file)
        return PLEAT_TASK_AUTO;
    unsigned char start[9];
    const bool has_header =
        fread(start, sizeof start, 1, file) == 1 && is_at_json_header(start, file);
    const pleat_task task = has_header ? task_of_safetensors(file) : PLEAT_TASK_AUTO;
    fclose(file);
    return task;
}

bool is_exported_onnx(const char *path)
{
    return is_regular_file(path) && file_has_at(path, 2, ONNX_PRODUCER);
}

saved_model saved_model_at(const char *path)
{
    FILE *file = is_regular_file(path) ? fopen(path, "rbe") : NULL;
    if (!file)
        return NO_MODEL;
    unsigned char start[9];
    saved_model kind = NO_MODEL;
    if (fread(start, sizeof start, 1, file) == 1)
        kind = is_at_json_header(start, file) ? kind_of_safetensors(file) : kind_of_onnx(start);
    fclose(file);
    return kind;
}
