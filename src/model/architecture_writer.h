/* Writing out a built-in network's description, a layer or two at a time. */
#pragma once

#include "model/description.h"

typedef struct {
    text_buffer *text;
    char block[32];      /* starts the names of its layers */
    char last[MAX_NAME]; /* the layer that the next one reads */
    int channels;
} architecture_writer;

typedef struct {
    int filters, kernel, stride, groups;
} conv_sizes;

/* A layer of the block that reads the last one. `kind` may be followed by its settings. */
void append_layer(architecture_writer *w, const char *name, const char *kind, ...)
    __attribute__((format(printf, 3, 4)));

/* An `ending` is the kind of an activation, or NULL. */
void conv_and_norm(architecture_writer *w, const char *conv, const char *norm, conv_sizes s,
                   const char *ending);
void add_shortcut(architecture_writer *w, const architecture_writer *shortcut, const char *ending);
