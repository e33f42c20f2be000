/* What kind of model a file holds, from its first bytes alone. */
#include <string.h>

#include "cli.h"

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
    return memcmp(start + 2, "\x12\x05pleat", 7) == 0 ? EXPORTED_MODEL : FOREIGN_MODEL;
}

/* A safetensors header follows its length, of 8 bytes and far below 2^32. */
static bool is_at_json_header(const unsigned char start[static 9], FILE *file)
{
    return memcmp(start + 4, "\0\0\0\0{", 5) == 0 && ungetc('{', file) != EOF;
}

static pleat_task task_of_safetensors(FILE *file)
{
    json_t *header = json_loadf(file, JSON_DISABLE_EOF_CHECK, NULL);
    const char *text =
        json_string_value(json_object_get(json_object_get(header, "__metadata__"), "pleat.scans"));
    json_t *scans = text ? json_loads(text, 0, NULL) : NULL;
    const char *name = json_string_value(json_object_get(scans, "task"));
    const pleat_task task = !name                        ? PLEAT_TASK_AUTO
                            : strcmp(name, "image") == 0 ? PLEAT_TASK_IMAGE
                                                         : PLEAT_TASK_SEGMENT;
    json_decref(scans);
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
