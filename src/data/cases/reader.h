/* Reading many cases through on a model's grid, a slab at a time. */
#pragma once

#include "data/cases/prepared.h"

typedef struct {
    prepared_scan image;
    case_answer answer;
    /* Room for a slab of the scan or of the target, and for the classes of one of the scan's. */
    float *values;
    int32_t *classes;
} case_reader;

/* Call case_reader_close even on failure. */
pleat_status case_reader_open(const pleat_dataset *data, int64_t index, const scan_preparation *how,
                              case_reader *in, pleat_error *error);
void case_reader_close(case_reader *in);

/* It may use so many `threads` itself. */
typedef pleat_status case_work(const void *job, int64_t index, int threads, pleat_error *error);

/* Threads take a case each, or share each of a few. The error is that of the first bad case. */
pleat_status for_each_case(int threads, int64_t count, case_work *work, const void *job,
                           pleat_error *error);
