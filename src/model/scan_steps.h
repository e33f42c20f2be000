/* A model's preparation of scans, in words. */
#pragma once

#include "model/model.h"

/* What another runtime must do, a step to a line. */
void describe_scan_steps(const pleat_model *model, text_buffer *text);

/* The grid and the scaling, in one line. */
void summarize_preparation(const pleat_model *model, text_buffer *text);
