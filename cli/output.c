#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#include "cli.h"

void describe_error(pleat_error *error, pleat_status status, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(error->message, sizeof error->message, format, args);
    va_end(args);
    error->status = status;
}

printable_text printable(const char *text)
{
    printable_text safe;
    snprintf(safe.chars, sizeof safe.chars, "%s", text);
    for (char *c = safe.chars; *c; c++)
        if ((unsigned char)*c < ' ' || *c == 0x7f)
            *c = '?';
    return safe;
}

void print_notice(void *unused, const char *text)
{
    if (launch_leads())
        fprintf(stderr, "pleat: %s\n", printable(text).chars);
}

json_t *json_text(const char *text)
{
    json_t *string = json_string(text);
    if (string)
        return string;
    /* A file's name need not be UTF-8, but JSON must be. */
    printable_text ascii = printable(text);
    for (char *c = ascii.chars; *c; c++)
        if ((unsigned char)*c > 0x7f)
            *c = '?';
    return json_string(ascii.chars);
}

json_t *json_number(double value)
{
    return isfinite(value) ? json_real(value) : json_null();
}

json_t *json_class_names(const pleat_model *model)
{
    const pleat_model_info *info = pleat_model_get_info(model);
    json_t *names = json_array();
    for (int64_t i = 0; i < info->classes; i++)
        json_array_append_new(names, json_text(info->class_names[i]));
    return names;
}

pleat_status print_json(json_t *object, pleat_error *error)
{
    if (!object)
        return OUT_OF_MEMORY(error, "the JSON result");
    json_dumpf(object, stdout, JSON_REAL_PRECISION(9));
    putchar('\n');
    json_decref(object);
    return PLEAT_OK;
}
