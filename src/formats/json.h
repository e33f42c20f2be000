/* Reading and building JSON. */
#pragma once

#include <jansson.h>
#include <stdlib.h>

#include "base/text.h"

/* An object or an array, within the limits on JSON. Messages call it `what`. */
pleat_status json_parse(slice text, const char *what, json_t **value, pleat_error *error);

/* Jansson passes NULL along, so a failed allocation anywhere ends as a NULL result. These consume
 * their arguments. */

static inline json_t *json_appended(json_t *array, json_t *value)
{
    if (json_array_append_new(array, value) == 0)
        return array;
    json_decref(array);
    return NULL;
}

static inline json_t *json_with(json_t *object, const char *key, json_t *value)
{
    if (json_object_set_new(object, key, value) == 0)
        return object;
    json_decref(object);
    return NULL;
}

/* `digits` is 9 to bring floats back exactly, and 17 for doubles. Free the text. */
char *json_to_text(json_t *value, int digits);

static inline json_t *json_from_owned_text(char *text)
{
    json_t *string = json_string(text);
    free(text);
    return string;
}
