/* Writing in.tif, filtering it, and looking at the result, for the tests of TIFF. */
#pragma once

#include "data_files.h"
#include "formats/tiff_tags.h"

typedef struct {
    int h, w, samples, bits, photometric;
    int format, compression; /* 0 for unsigned, and for none */
    int strip_rows, tile;    /* 0 for one strip */
    bool planar;
} page_style;

#define STYLE(h, w, samples, bits, ...) \
    ((page_style){h, w, samples, bits, .photometric = __VA_ARGS__})
#define GREY(h, w, bits, ...) STYLE(h, w, 1, bits, PHOTOMETRIC_MINISBLACK, __VA_ARGS__)
#define PLAIN .format = 0
#define DOUBLES(...) (const double[]){__VA_ARGS__}, COUNT_OF(((const double[]){__VA_ARGS__}))

void begin_page(TIFF *tiff, page_style s);
TIFF *begin_file(page_style s);

/* `pixels` are in the file's order: whole rows, and for a planar page one plane after another. */
void end_page(TIFF *tiff, page_style s, const void *pixels);

void end_file(TIFF *tiff, page_style s, const void *pixels);
void write_page(page_style s, const void *pixels);
void set_doubles(TIFF *tiff, uint32_t tag, const double *numbers, int64_t count);

/* Page i has 2x3 pixels of the value i. */
void write_stack(uint8_t pages, const char *description, int orientation);

enum { MOST_VALUES = 4096 };
extern pleat_filter_report report; /* of the last filtering */
extern double loaded[MOST_VALUES];

pleat_status filter_with(const char *image, const char *kernel, const char *result,
                         pleat_filter_options options);
pleat_status filter(const char *kernel, const char *result);

/* Into `loaded`. */
void load_result(const char *path);

void assert_shape(const char *shape);
void assert_values(double tolerance, const double *expected, int64_t count);

/* A kernel of one 1 gives the image as it was read; so does the TIFF result, when that is read. */
void assert_reads_as(const char *shape, double tolerance, const double *expected, int64_t count);

void assert_refused(pleat_status status, const char *words);
TIFF *open_result(void);
void assert_result_short(uint32_t tag, int expected);
const char *result_text(uint32_t tag);

/* Into `loaded`. */
int64_t load_result_tag(uint32_t tag);

void assert_result_doubles(uint32_t tag, const double *expected, int64_t count);

/* In place of enter_scratch_folder. */
int enter_tiff_folder(void **state);
