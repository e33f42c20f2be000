/* Running a model on the caller's own arrays, as its ends describe them. */
#pragma once

#include "infer/predictor.h"

/* Checks the inputs' shapes. An output may be NULL. Every rank gets every output. */
pleat_status predictor_run_raw(pleat_predictor *p, const pleat_tensor *inputs,
                               float *const *outputs, pleat_error *error);
