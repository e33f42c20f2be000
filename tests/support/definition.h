/* The *definition* of an op: its forward pass as plain fp64 loops on NCDHW, and a few examples.
 * Each lies in a file of tests/ops/definitions/, and test_ops holds the op's row to it. */
#pragma once

#include <math.h>

#include "graph/op.h"

typedef struct {
    int64_t n;
    tensor_shape shape;
    double *values;
} fp64_tensor;

typedef struct {
    int64_t n, c;
    union {
        int64_t along[SPATIAL_AXES];
        struct {
            int64_t d, h, w;
        };
    };
} position;

typedef struct {
    const node *node;
    fp64_tensor x[MAX_INPUTS];
    fp64_tensor y; /* starts as zeros */
    const double *params[MAX_NODE_PARAMS];
    double *updated[MAX_NODE_PARAMS]; /* a copy of `params`, for new running statistics */
    bool training, learns;            /* a frozen layer is in training, but does not learn */
    uint64_t noise;                   /* the seed of this step */
} op_call;

/* Shapes are C for a vector, CxW for a signal, CxHxW, or CxDxHxW. An op needs an example on each
 * kind. Its first should be an image with nine rows or more, which ranks can cut into strips. */
typedef struct {
    const char *inputs; /* as in "5x6x7,5x1x1"; NULL ends a list */
    const char *settings;
    const char *result;
    const char *refusal; /* in place of a result: words of the error */
    /* Inputs lie within 2 of 0, and are never whole numbers. A power of two widens that. */
    float input_scale;
    bool is_positive;   /* the inputs' signs are dropped */
    bool onnx_respells; /* it comes back from ONNX as other lines that compute the same */
} op_example;

typedef struct op_definition {
    const char *name;
    void (*forward)(const op_call *call);
    const op_example *examples;
    struct op_definition *next;
} op_definition;

void add_definition(op_definition *definition);

#define DEFINE_OP(name, forward, examples)                               \
    __attribute__((constructor)) static void define_##name(void)         \
    {                                                                    \
        static op_definition entry = {#name, forward, (examples), NULL}; \
        add_definition(&entry);                                          \
    }

/* Fails the test, and says what to write, if the op has none. */
const op_definition *definition_of(const op *kind);

/* The value of a setting that is one number, or yes or no. */
double setting_of(const op_call *call, const char *key);

static inline int64_t tensor_count(fp64_tensor t)
{
    return t.n * shape_values(t.shape);
}

/* A tensor is broadcast along any axis of size 1. */
static inline double *at(fp64_tensor t, position p)
{
    int64_t index = p.n * t.shape.c + (t.shape.c > 1 ? p.c : 0);
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        index = index * t.shape.size[axis] + (t.shape.size[axis] > 1 ? p.along[axis] : 0);
    return &t.values[index];
}

static inline position next_position(position p, tensor_shape shape)
{
    for (int axis = SPATIAL_AXES - 1; axis >= 0; axis--) {
        if (++p.along[axis] < shape.size[axis])
            return p;
        p.along[axis] = 0;
    }
    p.c = (p.c + 1) % shape.c;
    p.n += p.c == 0;
    return p;
}

/* Declares `p`, and takes it through every position of a tensor. */
/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define FOR_EACH(p, t) for (position p = {0}; (p).n < (t).n; (p) = next_position(p, (t).shape))

/* Something for FOR_EACH to walk: the places of a box of pixels. */
static inline fp64_tensor box_of(int64_t d, int64_t h, int64_t w)
{
    return (fp64_tensor){.n = 1, .shape = {1, .size = {d, h, w}}};
}

/* The forward pass of an op that leaves its input as it is. */
void copy_input(const op_call *call);
