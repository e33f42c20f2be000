/* Arrays in IDX and .npy files. The format is told from the content, never from the name. */
#pragma once

#include <pleat/data.h>

#include "base/save.h"
#include "formats/reader.h"

typedef struct {
    int rank;
    int64_t shape[PLEAT_MAX_RANK];
    const char *format; /* "idx" or "npy" */
    element_type type;  /* in the file */
    bool column_major;  /* in the file */
    int64_t count;
    /* Row-major. One of these is set; free it with free(). */
    float *floats;
    uint8_t *bytes;
} file_array;

/* With `keep_bytes`, unsigned 8-bit elements stay as they are; all others become floats. */
pleat_status array_load(const char *path, bool keep_bytes, file_array *array, pleat_error *error);

/* The same from a file that is open, and at its start. */
pleat_status array_read(reader *in, bool keep_bytes, file_array *array, pleat_error *error);

/* Each reads a header into `array`, if the content is in its format. */
bool is_idx(const reader *in);
pleat_status idx_read_header(reader *in, file_array *array, pleat_error *error);
bool is_npy(const reader *in);
pleat_status npy_read_header(reader *in, file_array *array, pleat_error *error);

/* From a caller's name for a type, which is NumPy's, such as "<f4". */
pleat_status npy_take_type(const char *dtype, element_type *type, pleat_error *error);

/* What comes before the values of a row-major array of floats or doubles. */
typedef struct {
    char bytes[160 + 24 * PLEAT_MAX_RANK];
    int64_t size;
} npy_header;

npy_header npy_make_header(int value_bytes, int rank, const int64_t *shape);
npy_header npy_make_header_of(element_type type, int rank, const int64_t *shape); /* or integers */
void npy_make_column_major(npy_header *header);
/* The bytes of a tensor's file: `header`, which this fills, and then its values. */
pleat_status npy_parts(const char *path, const pleat_tensor *tensor, npy_header *header,
                       file_part parts[2], pleat_error *error);
pleat_status npy_save(const char *path, const pleat_tensor *tensor, pleat_error *error);

/* Whether it ends in HxWxC, going by its shape: images are seldom as narrow as 4 pixels. */
bool array_seems_channels_last(const file_array *array);

pleat_status check_channel_order(int64_t order, pleat_error *error);
