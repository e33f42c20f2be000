/* What an op's row says of ONNX: the operators that it reads, and how it is written. */
#pragma once

#include "ops/onnx/chains.h"
#include "ops/onnx/layer_writer.h"

/* Sets im->result from im->node and im->inputs. */
typedef pleat_status import_function(importer *im, pleat_error *error);

typedef struct {
    const char *name; /* NULL ends a list */
    import_function *read;
    int required, most; /* inputs */
    /* Every attribute that `read` honours or that changes nothing, as NAME:TYPE, where the types
     * are f, i, s and t, and F and I for lists. Any other is refused, so that no opset, old or new,
     * is misread. */
    const char *attributes;
    /* Several rows may read one operator. One with this test goes before the one without. */
    bool (*applies)(importer *im);
} onnx_operator;

/* Before opset 7, arithmetic had these. */
#define BROADCAST_ATTRIBUTES "axis:i broadcast:i"

typedef struct onnx_forms {
    const onnx_operator *reads;
    const char *written_as;
    /* What the written node takes. The exporter reshapes inputs between NxC and NxCx1x1. */
    enum { KEEPS_RANK, NEEDS_IMAGE, NEEDS_FLAT, FLATTENS, RESHAPES } rank;
    void (*write)(layer_writer *l, const char *op_type); /* NULL for one plain node */
    const onnx_chain *chains;                            /* optional */
} onnx_forms;
