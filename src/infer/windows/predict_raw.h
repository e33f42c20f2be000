/* Windows over the caller's own array, as the model's ends describe it. */
#pragma once

#include "infer/windows/windows.h"

/* Collective. Every rank gets the logits, which it must free. */
pleat_status windows_predict_raw(pleat_windows *w, const pleat_tensor *input, pleat_tensor *logits,
                                 pleat_error *error);
