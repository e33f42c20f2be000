/* Norms from ONNX: what its operators (import.c) share with the chains that exporters write in
 * their place (chains.c). */
#pragma once

#include "ops/norms/norms.h"

static inline node *layer_of(const importer *im, const value *v)
{
    return &im->draft.nodes[v->layer];
}

/* Appends a norm of x's layer, which the result sees as x does. `tensors` are its weight, if it has
 * one, and then its bias, if it has that too. */
pleat_status add_norm(importer *im, const op *kind, value x, norm_settings settings,
                      value *const tensors[LEARNT_ROLES], pleat_error *error);

/* The same for instance or group norm, whichever it is. */
pleat_status add_group_norm(importer *im, const value *x, int64_t groups, double epsilon,
                            value *const tensors[LEARNT_ROLES], pleat_error *error);

/* Whether the indices along an axis of x stand for equal groups of its layer's channels. */
bool counts_groups(const importer *im, const value *x, int axis);

extern const onnx_operator instance_norm_operators[], group_norm_operators[],
    layer_norm_operators[];
extern const onnx_chain norm_chains[];
