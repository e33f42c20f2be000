/* What the description of a TIFF says of its pages, in the dialects of ImageJ, tifffile and OME. */
#pragma once

#include "formats/json.h"
#include "formats/orientation.h"
#include "formats/raster.h"

/* The pages that a file has, as they are stored. */
typedef struct {
    int64_t count, samples, h, w;
    bool interleaved;
} stack_pages;

typedef struct {
    const struct stack_dialect *dialect; /* NULL if the text is in none */
    const char *text;
    stack_pages pages;
    stack_axes axes;      /* none if the text does not fit the pages' size */
    int64_t *order;       /* for each place in the stack, its page; NULL if they are in order */
    json_t *facts;        /* spacing, units and the like, which hold for a result too */
    double scale, offset; /* from stored values to those that they stand for */
} stack_description;

/* `text` must outlive `stack`. The axes may need another count of pages than there is. Call
 * stack_free even on failure. */
pleat_status stack_read(const char *text, const stack_pages *pages, stack_description *stack,
                        pleat_error *error);
void stack_free(stack_description *stack);

/* Whether it says that further pages lie behind its own, and have no headers. */
bool stack_is_marked_truncated(const char *text);

/* Appends the description of a result: in the source's dialect if that can hold it, or else in
 * tifffile's. Appends nothing if there is nothing to say. `source` may be {0}. */
void stack_write(const stack_description *source, const raster_shape *result, const pixel_map *map,
                 text_buffer *text);

typedef struct stack_dialect {
    bool (*recognises)(const char *text);
    pleat_status (*read)(stack_description *stack, pleat_error *error);
    /* False, with nothing written, if it cannot hold the result. */
    bool (*write)(const stack_description *source, const raster_shape *result, json_t *facts,
                  text_buffer *text);
} stack_dialect;

extern const stack_dialect imagej_dialect, ome_dialect, shaped_dialect;

/* For the dialects: a fact from its text, and as text. */
pleat_status stack_add_fact(stack_description *stack, const char *key, slice value,
                            pleat_error *error);
void stack_append_fact(text_buffer *text, const json_t *value);
