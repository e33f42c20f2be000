/* A model's preprocessing in words, for those who run its network elsewhere. */
#pragma once

#include "model/model.h"

/* Appends a line for each step that the caller must take. */
void describe_input_steps(const pleat_model *model, bool scaling_in_graph, text_buffer *text);
