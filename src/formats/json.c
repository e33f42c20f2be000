#include "formats/json.h"

#include <errno.h>

#include "base/limits.h"

/* Jansson takes tens of bytes for each value, so they are counted first. */
static pleat_status check_extent(slice text, pleat_error *error)
{
    int64_t depth = 0, values = 0, members = 0;
    bool quoted = false;
    for (int64_t i = 0; i < text.length; i++) {
        const char c = text.start[i];
        quoted ^= c == '"';
        if (quoted) {
            i += c == '\\';
            continue;
        }
        const bool opens = c == '[' || c == '{';
        depth += opens - (c == ']' || c == '}');
        values += opens || c == ',';
        members += c == ':' && depth == 1;
        if (depth > MAX_JSON_DEPTH)
            return FAIL(error, PLEAT_ERROR_DATA, "nested over the limit of %d levels",
                        MAX_JSON_DEPTH);
        if (values > MAX_JSON_VALUES)
            return FAIL(error, PLEAT_ERROR_DATA, "over the limit of %d values", MAX_JSON_VALUES);
        if (members > MAX_TENSORS)
            return FAIL(error, PLEAT_ERROR_DATA, "over the limit of %d entries", MAX_TENSORS);
    }
    return PLEAT_OK;
}

pleat_status json_parse(slice text, const char *what, json_t **value, pleat_error *error)
{
    *value = NULL;
    if (text.length == 0)
        return FAIL(error, PLEAT_ERROR_DATA, "%s is missing", what);
    const pleat_status status = check_extent(text, error);
    if (status != PLEAT_OK) {
        error_prefix(error, "%s is too large", what);
        return status;
    }
    json_error_t problem;
    errno = 0;
    *value = json_loadb(text.start, (size_t)text.length, JSON_REJECT_DUPLICATES, &problem);
    if (*value)
        return PLEAT_OK;
    /* Jansson describes most failed allocations as bad tokens, or not at all. */
    if (errno == ENOMEM)
        return FAIL_MEMORY(error, 16 * text.length, what);
    return problem.line > 1
               ? FAIL(error, PLEAT_ERROR_DATA, "%s is damaged on line %d: %s", what, problem.line,
                      problem.text)
               : FAIL(error, PLEAT_ERROR_DATA, "%s is damaged: %s", what, problem.text);
}

/* json_dumps would leave out a key for which it could not grow its buffer. */
char *json_to_text(json_t *value, int digits)
{
    const size_t flags = JSON_COMPACT | JSON_REAL_PRECISION((size_t)digits);
    const size_t length = json_dumpb(value, NULL, 0, flags);
    char *text = length > 0 ? calloc(length + 1, 1) : NULL;
    if (text && json_dumpb(value, text, length, flags) != length) {
        free(text);
        text = NULL;
    }
    json_decref(value);
    return text;
}
