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

void print_notice(void *unused, const char *text)
{
    if (launch_leads())
        fprintf(stderr, "pleat: %s\n", printable(text).chars);
}

json_t *json_number(double value)
{
    return isfinite(value) ? json_real(value) : json_null();
}

json_t *json_class_names(const pleat_model *model)
{
    const pleat_model_info *info = pleat_model_get_info(model);
    json_t *names = json_array();
    for (int64_t i = 0; i < info->labels; i++)
        json_array_append_new(names, json_text(info->label_names[i]));
    return names;
}
