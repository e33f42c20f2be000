/* The part of a report that shows the worst mistakes. */
#pragma once

#include "scores.h"

void html_mistakes(FILE *out, pleat_context *context, const pleat_model *model,
                   const pleat_dataset *data, const pleat_evaluation *score, mistake_list worst);
