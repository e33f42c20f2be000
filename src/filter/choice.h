/* Choosing the cheapest method that fits in memory. */
#pragma once

#include "filter/backend.h"
#include "filter/problem.h"

/* A limit that the caller gave also covers what only a hard image takes. */
typedef struct {
    int64_t bytes;
    bool strict;
} memory_limit;

/* What the choice of a method looks at. */
typedef struct {
    const filter_backend *backend;
    const filter_problem *problem;
    int64_t filters, rows; /* of one rank */
    memory_limit memory;
    int algorithm;          /* that was asked for, or -1 */
    int64_t tile_h, tile_w; /* that were asked for, or 0 */
    bool separable, suits_winograd;
    spectrum_type widest, narrowest; /* that an FFT may have */
} method_request;

typedef struct {
    filter_method method;
    double cost, unlimited_cost; /* the least that fits in memory, and the least of all */
    int64_t least_bytes;
} method_search;

bool method_fits(const filter_problem *problem, const filter_method *m, int64_t filters,
                 int64_t rows, int threads, memory_limit limit);
int64_t method_least_rows(const filter_method *m, int64_t rows);

/* The least memory in which direct sums can do a job. */
int64_t least_direct_bytes(const filter_problem *problem);

/* The most filters, up to `filters`, that fit at once; 0 if not even one does. */
int64_t filters_that_fit(const filter_problem *problem, const filter_method *m, int64_t filters,
                         int64_t rows, int threads, memory_limit memory);
method_search search_methods(const method_request *want);

/* These two complete a request, or refuse it. */
pleat_status parse_algorithm(const char *text, method_request *want, pleat_error *error);
pleat_status inspect_bank(const pleat_filter_bank *bank, method_request *want, pleat_error *error);

/* Bytes from one filter's results for a band to the next one's. */
int64_t filter_plan_result_stride(const filter_problem *problem, int64_t planes, int64_t rows);

void method_name(const filter_method *method, char *name, size_t size);
