/* The nested variants of the Winograd and FFT rows of the algorithm table; see nested.h. */
#pragma once

#include "conv/algorithm.h"

bool is_nested(const conv_variant *variant);

const char *nested_declines(const conv_algorithm *algorithm, const conv_task *task);
void list_nested(const conv_algorithm *algorithm, const conv_task *task, const cpu_team *cpu,
                 variant_list *list);
conv_needs nested_needs(const conv_plan *plan);
void nested_pack(const conv_plan *plan, const float *w, float *packed, float *scratch);
void nested_run(const conv_plan *plan, const conv_call *call, float *scratch);
