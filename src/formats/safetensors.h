/* The safetensors format: the length of a JSON header, the header, then the tensors' bytes. */
#pragma once

#include <jansson.h>
#include <pleat/model.h>

#include "base/arith.h"
#include "comm/comm.h"
#include "formats/reader.h"

typedef struct {
    const char *name;
    int rank;
    int64_t shape[PLEAT_MAX_RANK];
    int64_t count;
    float *values; /* what to write, or where to read it to; NULL skips it */
    range part;    /* the elements that `values` holds */
    /* When reading: */
    element_type type; /* of size 0 if it is not a type that pleat knows */
    int64_t begin, end;
} stored_tensor;

typedef struct {
    json_t *header;
    const json_t *metadata; /* strings by name; NULL if there is none */
    stored_tensor *tensors; /* in the file's order */
    int64_t count;
} safetensors;

bool is_safetensors(const reader *in);

/* Read the header, point the `values` of the wanted tensors somewhere, then read those. Call
 * safetensors_free even on failure. */
pleat_status safetensors_read_header(reader *in, safetensors *file, pleat_error *error);
stored_tensor *safetensors_find(const safetensors *file, const char *name);
pleat_status safetensors_read_values(reader *in, const safetensors *file, pleat_error *error);
void safetensors_free(safetensors *file);

/* Each rank of the group lists all the tensors, and writes its own parts. They must be finite. */
pleat_status safetensors_save(const comm *group, const char *path, json_t *metadata,
                              const stored_tensor *tensors, int64_t count,
                              const pleat_save_options *options, pleat_error *error);
