/* A model's preparation of scans, in words. */
#pragma once

#include "model/model.h"

/* What another runtime must do, a step to a line. */
void describe_scan_steps(const pleat_model *model, text_buffer *text);

/* The grid and the scaling, in one line. */
void summarize_preparation(const pleat_model *model, text_buffer *text);

/* A spacing along the model's axes. False, with nothing written, if it is all zeros. */
bool describe_spacing(const pleat_model *model, const double *spacing, const char *before,
                      text_buffer *text);
