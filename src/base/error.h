/* Reporting failures. */
#pragma once

#include <pleat/core.h>
#include <stdbool.h>

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

PRINTF_LIKE(3) void error_set(pleat_error *error, pleat_status status, const char *format, ...);

/* Puts "CONTEXT: " in front of the message. */
PRINTF_LIKE(2) void error_prefix(pleat_error *error, const char *format, ...);

/* These are macros so that the compiler sees which status they yield. */
#define FAIL(error, status, ...) (error_set(error, status, __VA_ARGS__), (pleat_status)(status))
#define FAIL_MEMORY(error, bytes, what) \
    (error_set_memory(error, (double)(bytes), what), (pleat_status)PLEAT_ERROR_MEMORY)
#define FAIL_ERRNO(error, code, action, path) \
    (error_set_errno(error, code, action, path) ? PLEAT_ERROR_MEMORY : PLEAT_ERROR_IO)

/* "out of memory: WHAT needs SO MUCH". */
void error_set_memory(pleat_error *error, double bytes, const char *what);

/* "PATH: cannot ACTION: what the system said". Returns whether that is a lack of memory. */
bool error_set_errno(pleat_error *error, int code, const char *action, const char *path);

/* A library that is refused memory often blames the file, and only errno tells. Clear errno, call
 * the library, and pass the outcome through this. */
pleat_status unless_out_of_memory(pleat_status status, const char *path, pleat_error *error);

/* Returns from the calling function if `call` fails. */
#define TRY(call)                          \
    do {                                   \
        const pleat_status tried = (call); \
        if (tried != PLEAT_OK)             \
            return tried;                  \
    } while (0)

/* Changes the kind of a failure that has been described already. */
static inline pleat_status error_as(pleat_error *error, pleat_status status)
{
    if (error)
        error->status = status;
    return status;
}
