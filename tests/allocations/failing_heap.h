/* A heap that refuses one allocation of the test's choice, and knows what has not been freed. It
 * stands in for malloc in the whole process, so it reaches into libc and the other libraries too.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Counts allocations from here on, and refuses the one of this number, from 1; 0 refuses none. */
void heap_watch(int64_t refuse);

typedef struct {
    int64_t allocations;    /* that were asked for */
    int64_t leaks;          /* blocks among those that are still held */
    const char *refused_to; /* the file name of the library that was refused; NULL if none was */
} heap_report;

heap_report heap_end_watch(void);

/* Prints where the refused allocation was asked for, and where each leaked one was. */
void heap_print_places(void);
