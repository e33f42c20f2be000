/* Where results go: a file of which every rank writes its own parts, or rank 0's memory. */
#pragma once

#include "comm/shared_file.h"
#include "filter/problem.h"

typedef enum { SINK_ARRAY, SINK_PNG, SINK_NPY, SINK_TIFF } sink_kind;

typedef struct {
    sink_kind kind;
    const char *path;
    const filter_problem *problem;
    const raster *image; /* rank 0's, whose tags a TIFF result carries; set it before sink_begin */
    char *values;        /* of an array or a PNG, on rank 0 */
    shared_file file;
    bool file_is_open;
    int64_t header_bytes; /* in front of the values, which follow each other in every format */
} sink;

/* The name's ending tells the format. */
pleat_status sink_of_path(const char *path, sink *out, pleat_error *error);

static inline bool sink_is_gathered(const sink *out)
{
    return out->kind == SINK_ARRAY || out->kind == SINK_PNG;
}

/* Both are collective, and the second must follow the first even if that fails. It keeps the
 * result if `status` is PLEAT_OK on every rank. */
pleat_status sink_begin(sink *out, const comm *group, const filter_problem *problem, int64_t memory,
                        pleat_error *error);
pleat_status sink_finish(sink *out, const comm *group, pleat_status status, pleat_error *error);
void sink_free(sink *out);

/* Of a row of results, in bytes from the start of the file or of `values`. */
int64_t sink_offset(const sink *out, int64_t filter, int64_t plane, int64_t row);
