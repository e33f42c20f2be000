/* Checking what callers pass in. */
#pragma once

#include <string.h>

#include "base/error.h"

#define REQUIRE(pointer)                                                                    \
    do {                                                                                    \
        if (!(pointer))                                                                     \
            return FAIL(error, PLEAT_ERROR_ARGUMENT, "%s: %s is NULL", __func__, #pointer); \
    } while (0)

/* Public structs start with their size, because a program may have been built against an older or
 * a newer header than the library's. */

/* Fills the caller's struct of `size` bytes from one of the library's. */
void sized_struct_give(void *theirs, size_t size, const void *ours, size_t our_size);

/* Lays the caller's struct, which may be NULL, over the library's defaults. */
pleat_status sized_struct_take(const void *theirs, void *ours, size_t our_size, const char *type,
                               pleat_error *error);
