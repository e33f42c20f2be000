/* Where results go: a file of which every rank writes its own parts, or rank 0, which has them in
 * memory or compresses them at the end. */
#pragma once

#include "comm/shared_file.h"
#include "filter/problem.h"
#include "formats/spool.h"

typedef enum { SINK_ARRAY, SINK_PNG, SINK_NPY, SINK_TIFF, SINK_FITS, SINK_NIFTI } sink_kind;

typedef struct {
    sink_kind kind;
    const char *path;
    bool gzipped;
    const filter_problem *problem;
    /* Set these two before sink_begin. */
    const raster *image; /* rank 0's, whose header the result carries */
    bool reversed_axes;  /* of a .npy: its shape has the fastest first, in Fortran's order */
    char *values;        /* of an array or a PNG, on rank 0 */
    shared_file file;
    bool file_is_open;
    spool unpacked;       /* all of a gzipped file, on rank 0 */
    int64_t header_bytes; /* in front of the values, which follow each other in every format */
} sink;

/* The name's ending tells the format. */
pleat_status sink_of_path(const char *path, sink *out, pleat_error *error);

static inline bool sink_is_in_memory(const sink *out)
{
    return out->kind == SINK_ARRAY || out->kind == SINK_PNG;
}

static inline bool sink_is_gathered(const sink *out)
{
    return sink_is_in_memory(out) || out->gzipped;
}

/* Both are collective, and the second must follow the first even if that fails. It keeps the
 * result if `status` is PLEAT_OK on every rank. */
pleat_status sink_begin(sink *out, const comm *group, const filter_problem *problem, int64_t memory,
                        pleat_error *error);
pleat_status sink_finish(sink *out, const comm *group, pleat_status status, pleat_error *error);
void sink_free(sink *out);

/* Writes up to PLEAT_MAX_RANK sizes of the result, and returns how many. */
int sink_shape(const sink *out, int64_t *shape);

/* Of a row of results, in bytes from the start of the file or of `values`. */
int64_t sink_offset(const sink *out, int64_t filter, int64_t plane, int64_t row);

/* For a sink that is not in memory. It may change the values. */
pleat_status sink_write(const sink *out, int64_t offset, char *values, int64_t bytes,
                        pleat_error *error);

/* On rank 0, once it is finished. `fd` is the open file, unless the sink is gathered. */
pleat_status sink_read(const sink *out, int fd, int64_t offset, char *values, int64_t bytes,
                       pleat_error *error);
