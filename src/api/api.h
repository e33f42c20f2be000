/* Checking what callers pass in. */
#pragma once

#include <string.h>

#include "base/error.h"

#define REQUIRE(pointer)                                                                    \
    do {                                                                                    \
        if (!(pointer))                                                                     \
            return FAIL(error, PLEAT_ERROR_ARGUMENT, "%s: %s is NULL", __func__, #pointer); \
    } while (0)

/* Public structs start with their size, so that one from another release's header is refused and
 * never misread. */

/* Copies the library's struct to the caller's. If the sizes differ, it only records the caller's,
 * for sized_struct_take to report. */
void sized_struct_give(void *theirs, size_t size, const void *ours, size_t our_size);

/* Copies the caller's struct over the library's defaults, unless it is NULL. */
pleat_status sized_struct_take(const void *theirs, void *ours, size_t our_size, const char *type,
                               pleat_error *error);
