#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Messages quote users' files, and must stay one line of plain text. */
static void hide_control_characters(char *text)
{
    for (; *text; text++)
        if ((unsigned char)*text < ' ' || *text == 0x7f)
            *text = '?';
}

void error_set(pleat_error *error, pleat_status status, const char *format, ...)
{
    if (!error)
        return;
    va_list args;
    va_start(args, format);
    vsnprintf(error->message, sizeof error->message, format, args);
    va_end(args);
    hide_control_characters(error->message);
    error->status = status;
}

void error_prefix(pleat_error *error, const char *format, ...)
{
    if (!error)
        return;
    char context[sizeof error->message];
    va_list args;
    va_start(args, format);
    vsnprintf(context, sizeof context, format, args);
    va_end(args);
    const pleat_error inner = *error;
    error_set(error, inner.status, "%s: %s", context, inner.message);
}

void error_set_memory(pleat_error *error, double bytes, const char *what)
{
    const bool small = bytes < 1048576;
    error_set(error, PLEAT_ERROR_MEMORY, "out of memory: %s needs %.*f %s", what, !small,
              small ? bytes : bytes / 1048576, small ? "bytes" : "MiB");
}

bool error_set_errno(pleat_error *error, int code, const char *action, const char *path)
{
    error_set(error, code == ENOMEM ? PLEAT_ERROR_MEMORY : PLEAT_ERROR_IO, "%s: cannot %s: %s",
              path, action, strerror(code));
    return code == ENOMEM;
}

pleat_status unless_out_of_memory(pleat_status status, const char *path, pleat_error *error)
{
    return status == PLEAT_OK || status == PLEAT_ERROR_MEMORY || errno != ENOMEM
               ? status
               : FAIL(error, PLEAT_ERROR_MEMORY, "out of memory for %s", path);
}
