/* The values that a file names, and which of them its outputs need. */
#pragma once

#include <jansson.h>

#include "ops/onnx/importer.h"

typedef struct {
    json_t *places; /* from names to indices in `values` */
    value *values;
    value *scaled_input; /* where pleat's own scaling of pixels ends, and the network starts */
} scope;

pleat_status declare_values(importer *im, const Onnx__Graph *g, scope *s, pleat_error *error);
pleat_status count_readers(const importer *im, const Onnx__Graph *g, const scope *s,
                           pleat_error *error);

/* `all` is a scope, as a value_lookup passes it. NULL if nothing has that name. */
value *find_value(const void *all, const char *name);

/* Whether the network reads one of the node's outputs. */
bool is_read(const scope *s, const Onnx__Node *source);
