/* Each parser as a function of some bytes, for the fuzzer and for the test that replays its inputs.
 * They keep a few files in the working folder, and abort if a result breaks a rule. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    const char *name; /* also of its folder in fuzz/inputs/ */
    bool (*accepts)(const uint8_t *bytes, size_t size);
} fuzzed_parser;

/* Ends with a row of NULLs. */
extern const fuzzed_parser fuzzed_parsers[];
