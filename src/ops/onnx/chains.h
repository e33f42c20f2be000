/* Exporters write some layers as a *chain* of small nodes. An op's forms list such chains as
 * patterns, which are matched backward from a chain's last node:
 *
 *   Div(d=Sub(x, m=ReduceMean(x)), Sqrt(Add(v=ReduceMean(Pow(d, 2)|Mul(d, d)), eps)))
 *
 *   Op(A, B)    a node, with no attributes or further inputs. Add, Mul, Min and Max match in either
 *               order. Nothing outside the chain may read its result, unless it is the last
 *   name=Op(A)  the same, but it may have attributes and further inputs, which `fits` must check
 *   name        any value; or the same value again, if the name has been used to the left
 *   0.5         a constant of one real number, to a part in a million
 *   A|B         either
 *
 * `x` is the chain's input, and is never a constant. The nodes inside a chain that matches are not
 * imported. If none matches, they are imported one by one. */
#pragma once

#include "ops/onnx/importer.h"

typedef struct chain_match chain_match;

typedef struct {
    const char *pattern; /* NULL ends a list. The first that matches and fits is read */
    /* Sets im->result. im->node is the last node, and its only input is x. */
    pleat_status (*read)(importer *im, const chain_match *match, pleat_error *error);
    bool (*fits)(importer *im, const chain_match *match); /* optional */
} onnx_chain;

/* What a name stands for, or NULL if it is in an alternative that was not taken. The result of a
 * node inside the chain has no kind or shape. */
value *chain_value(const chain_match *match, const char *name);

/* Makes a named node the current one, so that the functions of operands.c read its attributes and
 * inputs. NULL goes back to the last node and x, as add_layer expects. */
void chain_focus(importer *im, const chain_match *match, const char *name);

bool is_nearly(double number, double wanted);

/* ---- For matcher.c ---- */

typedef struct {
    value *(*find)(const void *scope, const char *name); /* NULL if nothing defines it */
    /* The same, once it is known. A postponed node is imported now. */
    pleat_status (*fetch)(importer *im, const void *scope, const char *name, value **found,
                          pleat_error *error);
    const void *scope;
} value_lookup;

enum { MOST_TERMS = 48 }; /* of one pattern */

typedef struct {
    slice word; /* a name, or a number */
    value *value;
    const char *source; /* the value's name in the file */
    bool is_node;
} chain_binding;

struct chain_match {
    const value_lookup *values;
    const Onnx__Node *last;
    bool is_survey;   /* no node has been imported or postponed yet */
    const char *text; /* the rest of the pattern */
    int choice_count, node_count, binding_count;
    bool choices[MOST_TERMS];
    const Onnx__Node *nodes[MOST_TERMS]; /* each once; the last of the chain comes first */
    chain_binding bindings[MOST_TERMS];
};

value *value_named(const value_lookup *values, const char *name);
const chain_binding *binding_of(const chain_match *m, slice name);
