/* What the parts of the importer share.
 *
 * Import interprets the file's nodes in order. A value is either a constant, which is folded at
 * once, or a view of the result of a layer in a draft graph. Reshaping and transposing only change
 * the view, and the node that reads it decides whether that takes a layer; see order.h. Weights
 * stay in the file until the graph is finished, and then go straight into the model. */
#pragma once

#include "formats/onnx/pool.h"
#include "formats/onnx/tensor.h"
#include "graph/graph.h"
#include "graph/op.h"
#include "tensor/view.h"

/* The size of the batch when the file leaves it open; k times that is SYMBOLIC_BATCH + k - 1. In
 * `numbers` they are NaNs, which size_as_number makes. */
#define SYMBOLIC_BATCH INT64_MIN

static inline bool is_symbolic(int64_t size)
{
    return size < -MAX_ELEMENTS;
}

static inline int64_t batches_in(int64_t symbolic)
{
    return symbolic - SYMBOLIC_BATCH + 1;
}

typedef enum {
    VALUE_UNKNOWN, /* not computed yet */
    VALUE_CONSTANT,
    VALUE_IMAGE,
    VALUE_SEQUENCE /* an image, and how it is cut into parts; only SequenceAt reads it */
} value_kind;

typedef struct {
    const int64_t *starts; /* [count + 1], along the axis */
    int64_t count;
    int axis;
    bool keeps_axis;
} value_parts;

typedef struct {
    value_kind kind;
    onnx_shape shape; /* as ONNX sees it, so an image's first axis holds the batch */
    const char *name;
    int64_t readers; /* inputs of live nodes, and the graph's output */

    /* Until it is computed; see chains.h. */
    const Onnx__Node *maker;
    bool is_chain_link;
    int postponed_depth; /* of the postponed nodes that lead to it, with its own */

    /* Constants. They have `numbers` once they have been folded or loaded. */
    const Onnx__Tensor *stored;
    bool transposed; /* relative to `stored` */
    bool integer;
    double *numbers;
    const Onnx__Tensor *origin; /* the stored tensor of its size that it was computed from */
    bool from_initializer;      /* and not from Constant nodes alone */
    /* It comes from a range over an open batch, and has the numbers of a batch of two. */
    bool stands_for_batch;

    /* The other kinds. */
    int layer;
    tensor_view view;  /* one sample's numbers in row-major order, from the layer's CxDxHxW */
    bool was_cast;     /* since its layer */
    bool exclusive;    /* one node reads this value, and nothing else sees the layer's result */
    value_parts parts; /* of a sequence */
} value;

/* Where a layer's parameters come from: tensors, or else arithmetic with constants, which
 * multiplies each channel by its `scale` and moves it by its `shift`. */
typedef struct {
    value *tensors[MAX_NODE_PARAMS];
    bool is_arithmetic;
    double *scale, *shift;
    value *lone_factors; /* an initializer, if the arithmetic is just a product with that */
} layer_weights;

typedef struct {
    const pleat_context *context; /* may be NULL */
    const char *path;
    int64_t opset;
    bool has_free_size;
    bool is_pleats; /* pleat wrote the file */
    bool is_pytorchs;
    int64_t batch;      /* as the file has it, or SYMBOLIC_BATCH */
    bool is_one_sample; /* no axis is a batch, so `batch` is 1 */
    bool mixes_samples; /* import failed for want of that */
    memory_pool memory;
    int64_t folded; /* numbers that constants hold */
    graph draft;
    layer_weights *weights; /* [MAX_NODES], by layer */

    /* The node being imported. Inputs that it leaves out are NULL. */
    const Onnx__Node *node;
    int input_count;
    value *inputs[MAX_INPUTS];
    value result;
    /* Output i, from 1 on, which must be set if bit i of `wanted_outputs` is. */
    value later_results[MAX_INPUTS];
    uint64_t wanted_outputs;
} importer;

static inline int64_t times_batch(const importer *im, int64_t factor)
{
    return is_symbolic(im->batch) ? SYMBOLIC_BATCH + (factor - 1) : im->batch * factor;
}

#define UNSUPPORTED(error, ...) FAIL(error, PLEAT_ERROR_UNSUPPORTED, __VA_ARGS__)
#define NOTICE(im, ...) ((im)->context ? context_notice((im)->context, __VA_ARGS__) : (void)0)
#define MALFORMED(error, ...) FAIL(error, PLEAT_ERROR_DATA, __VA_ARGS__)

/* operands.c: the current node's attributes and inputs. */

/* Attributes have been checked against the operator table, so they have the expected types. */
const Onnx__Attribute *find_attribute(const importer *im, const char *name);
int64_t int_attribute(const importer *im, const char *name, int64_t otherwise);
float float_attribute(const importer *im, const char *name, float otherwise);
const char *text_attribute(const importer *im, const char *name, const char *otherwise);

typedef struct {
    bool given;
    int count;
    int64_t at[2 * MAX_AXES]; /* clamped to MAX_ELEMENTS either way, or symbolic */
} integer_list;

enum { ATTRIBUTE_ONLY = -1 };

/* Settings that are attributes in early opsets, and constant inputs in later ones. */
pleat_status list_setting(importer *im, const char *attribute, int input, integer_list *list,
                          pleat_error *error);
/* Leaves *number as it is if the node does not set it. */
pleat_status number_setting(importer *im, const char *attribute, int input, double *number,
                            pleat_error *error);

/* A size in a constant's `numbers`, and back. */
double size_as_number(int64_t size);
int64_t number_as_size(double number);

/* The number that was written before it became a float: 0.1, not 0.100000001. */
double decimal_of(double rounded);

/* An axis that may count from the end. */
pleat_status resolve_axis(int64_t given, int rank, int *axis, pleat_error *error);
/* Bit i is set if the list holds axis i. */
pleat_status resolve_axes(const integer_list *list, int rank, unsigned *axes, pleat_error *error);

/* As in "Nx3x32x32". */
sizes_text format_value(const value *v);

pleat_status require_constant(const value *v, pleat_error *error);
/* Also gives the constant its `numbers`. */
pleat_status require_numbers(importer *im, value *v, pleat_error *error);
/* Makes *v a constant of zeros. */
pleat_status new_constant(importer *im, onnx_shape shape, bool integer, value *v,
                          pleat_error *error);
/* Puts the numbers in the view's order, and leaves the shape. A plain view reads nothing. */
pleat_status reorder_constant(importer *im, value *v, const tensor_view *view, pleat_error *error);
pleat_status stored_constant(const importer *im, const Onnx__Tensor *tensor, value *v,
                             pleat_error *error);

/* draft.c: the graph under construction. */

/* The channels and spatial axes of a value of rank up to 5, in their usual order. */
tensor_shape image_of(const value *v);
pleat_status require_image(const value *v, pleat_error *error);
/* Makes the value's layer one that gives NxC. */
pleat_status require_flat(importer *im, value *v, pleat_error *error);
/* Makes the value's layer have the value's shape, with the channels on axis 1. */
pleat_status require_layer(importer *im, value *v, pleat_error *error);

/* A node of this kind that reads `input`, with the usual settings. */
node layer_on(const op *kind, const value *input);
/* Appends the layer, and makes it the current node's result, with `rank` axes in their usual
 * order. */
pleat_status add_layer(importer *im, node *n, int rank, pleat_error *error);
/* The same for a layer with parameters; `tensors` has one entry, perhaps NULL, for each. */
pleat_status add_weighted_layer(importer *im, node *n, int rank, value *const *tensors,
                                pleat_error *error);
/* Appends a layer that treats every value of `x` alike, and so takes any view of it. */
pleat_status add_elementwise_layer(importer *im, node *n, const value *x, pleat_error *error);
/* What a graph refuses is the file's doing, and not the caller's mistake. */
pleat_status from_graph(pleat_status status, pleat_error *error);

/* naming.c */

/* Whether pleat wrote the current node for a layer of this kind. */
bool is_marked_as(const importer *im, const op *kind);
/* A valid name that is not taken, or "" to leave the choice to the graph. `weight` may be NULL. */
void choose_name(const importer *im, const value *weight, char name[MAX_NAME]);
/* The same for one of the graph's inputs or outputs. */
void name_end(const importer *im, const char *declared, bool is_output, char name[MAX_NAME]);
