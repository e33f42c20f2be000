/* Norms that take their statistics from one sample. They differ in what they sum over:
 *
 *   instancenorm   the pixels of a channel
 *   groupnorm      the pixels of a group of channels
 *   layernorm      the channels of a pixel
 *
 * Each may then scale and shift every channel. */
#pragma once

#include "ops/onnx/forms.h"

extern const op op_instancenorm, op_groupnorm, op_layernorm;

typedef struct {
    double epsilon;
    int64_t groups;       /* of groupnorm */
    int64_t center;       /* of layernorm; without it, the mean counts as 0 */
    int64_t affine, bias; /* it has a weight; it then has a bias too */
} norm_settings;

static inline norm_settings *norm_settings_of(const node *n)
{
    return SETTINGS_OF(n, norm_settings);
}

/* groups.c and pixels.c */
extern const op_runner groups_on_cpu, groups_on_gpu, pixels_on_cpu, pixels_on_gpu;

/* export.c */
extern const onnx_forms instancenorm_in_onnx, groupnorm_in_onnx, layernorm_in_onnx;
