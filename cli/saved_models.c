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

saved_model saved_model_at(const char *path)
{
    FILE *file = is_regular_file(path) ? fopen(path, "rbe") : NULL;
    if (!file)
        return NO_MODEL;
    unsigned char start[9];
    saved_model kind = NO_MODEL;
    /* A safetensors header follows its length, of 8 bytes and far below 2^32. */
    if (fread(start, sizeof start, 1, file) == 1)
        kind = memcmp(start + 4, "\0\0\0\0{", 5) == 0 && ungetc('{', file) != EOF
                   ? kind_of_safetensors(file)
                   : kind_of_onnx(start);
    fclose(file);
    return kind;
}
