#pragma once

#include "kernels/isa/isa.h"

/* Runs `statement` for each vector at index i, with `width` values from there on. */
#define EACH_VECTOR(count, statement)                                       \
    do {                                                                    \
        int64_t i = 0;                                                      \
        for (const int64_t width = LANES; i + LANES <= (count); i += LANES) \
            (statement);                                                    \
        const int64_t width = (count)-i;                                    \
        if (width > 0)                                                      \
            (statement);                                                    \
    } while (0)
