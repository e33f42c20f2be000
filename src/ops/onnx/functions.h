/* The ONNX forms of the ops of ops/unary.c. */
#pragma once

#include "ops/onnx/forms.h"

typedef struct {
    double alpha, beta;
} function_settings;

#define WITHOUT_SETTINGS ((function_settings){0, 0})

extern const onnx_forms function_forms[ACTIVATION_COUNT];

/* Makes im->result this function of `x`. That of a constant is folded. */
pleat_status apply_function(importer *im, activation kind, function_settings settings, value *x,
                            pleat_error *error);
