/* A file of trained weights that a model takes by name: safetensors, from pleat or from elsewhere,
 * or ONNX. */
#pragma once

#include "backend/context.h"
#include "formats/safetensors.h"
#include "model/onnx/onnx.h"
#include "model/timm_config.h"

typedef struct {
    reader in;
    safetensors file;   /* for ONNX only its list of tensors, whose `begin` is in model->weights */
    pleat_model *model; /* what the file says of itself; NULL for bare weights */
    tensor_name *names; /* for ONNX */
    timm_config config; /* for weights that do not say how to prepare images */
} donor;

bool is_donor(const reader *in);

/* If so, d->model has all its weights, until another model takes over that arena. */
static inline bool is_onnx_donor(const donor *d)
{
    return d->names;
}

/* Reads what d->in, which is open, holds. `input` fills the sizes that an ONNX file leaves open.
 * Call donor_close even on failure. */
pleat_status donor_start(const pleat_context *context, donor *d, known_sizes input,
                         pleat_error *error);
void donor_close(donor *d);

/* The tensor for parameter `index` of a node, under any of its weight_names; or NULL. */
stored_tensor *donor_find(const donor *d, const node *n, int index);

/* Sets the tensor to be read into an arena, if it is there and has the parameter's shape. */
pleat_status donor_claim(const donor *d, stored_tensor *tensor, const char *name,
                         const parameter *p, float *arena, pleat_error *error);
pleat_status donor_read_claimed(donor *d, pleat_error *error);
