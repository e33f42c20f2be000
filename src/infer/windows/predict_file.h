/* From file to file, and from array to array. Both are collective. */
#pragma once

#include "infer/windows/windows.h"

/* The first rank writes the file. */
pleat_status windows_predict_file(pleat_windows *w, const char *const *inputs, int64_t count,
                                  const char *output, pleat_error *error);

/* Every rank gets result->values, and must free them. `spacing` may be NULL. */
pleat_status windows_predict_array(pleat_windows *w, const pleat_array *image,
                                   const double *spacing, pleat_array *result, pleat_error *error);
