/* Running a model on the caller's own arrays, as its ends describe them. */
#pragma once

#include "infer/predictor.h"

/* Checks the inputs' shapes. An output may be NULL, and so may `embeddings`. Every rank gets every
 * output. */
pleat_status predictor_run_raw(pleat_predictor *p, const pleat_tensor *inputs,
                               float *const *outputs, float *embeddings, pleat_error *error);

/* The same for a frame, which is prepared as an image file is. Threads may call this at once. */
pleat_status predictor_run_frame(pleat_predictor *p, const pleat_frame *frame, float *logits,
                                 float *embedding, pleat_error *error);
