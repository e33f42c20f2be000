/* Reading a file from start to end, through gzip if that is what its bytes are. */
#pragma once

#include <zlib.h>

#include "base/limits.h"
#include "base/text.h"
#include "formats/element.h"

struct zip;
struct zip_file;

typedef struct {
    gzFile file;
    struct zip_file *member; /* in place of `file`, inside a zip archive */
    const char *path;
    int64_t most_bytes; /* that the content can have, judging by the file's size */
    uint8_t head[256];  /* the start of the content, for telling its format */
    int64_t head_size;
    int64_t position;
} reader;

/* Call reader_close even on failure. */
pleat_status reader_open(const char *path, reader *in, pleat_error *error);
pleat_status reader_open_member(struct zip *archive, const char *member, const char *shown_path,
                                reader *in, pleat_error *error);
void reader_close(reader *in);

/* These fail with "truncated" if the content ends early. */
pleat_status reader_expect(const reader *in, int64_t bytes, pleat_error *error);
pleat_status reader_bytes(reader *in, void *to, int64_t bytes, pleat_error *error);
pleat_status reader_floats(reader *in, element_type type, float *to, int64_t count,
                           pleat_error *error);
pleat_status reader_skip(reader *in, int64_t bytes, pleat_error *error);

/* Up to `bytes`. Returns how many there were before the end, or before any damage. */
int64_t reader_some(reader *in, uint8_t *to, int64_t bytes);

/* Checks that nothing is left, and with that gzip's checksum. */
pleat_status reader_finish(reader *in, pleat_error *error);

/* The same where up to a megabyte may be left, and any amount in a file that has no checksum. */
pleat_status reader_pass_padding(reader *in, pleat_error *error);

/* Appends the rest of the content to `bytes`, and terminates it. `max_bytes` is for all that
 * `bytes` then holds. */
pleat_status reader_rest(reader *in, int64_t max_bytes, text_buffer *bytes, pleat_error *error);

/* What the content is, as in "an HTML page"; NULL if it is nothing that can be told. */
const char *reader_looks_like(const reader *in);

/* Fails with "PATH: not EXPECTED; it looks like ...". */
pleat_status reader_wrong_format(const reader *in, const char *expected, pleat_error *error);
