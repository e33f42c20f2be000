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

/* ---- For the loop over the file's nodes ---- */

typedef struct {
    value *(*find)(const void *scope, const char *name); /* NULL if nothing defines it */
    /* The same, once it is known. A postponed node is imported now. */
    pleat_status (*fetch)(importer *im, const void *scope, const char *name, value **found,
                          pleat_error *error);
    const void *scope;
} value_lookup;

/* Before any node is imported: marks what may be inside a chain that ends in `last`. */
void mark_chain_links(const value_lookup *values, const Onnx__Node *last);

/* Puts off the import of a marked node until its result is fetched. False if it cannot wait. */
bool postpone_node(const value_lookup *values, const Onnx__Node *source);

/* Sets *found, and im->result if a chain ends in `last`. */
pleat_status import_chain(importer *im, const value_lookup *values, const Onnx__Node *last,
                          bool *found, pleat_error *error);
