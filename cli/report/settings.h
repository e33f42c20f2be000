/* The part of a report that tells how to get its figures again. */
#pragma once

#include "cli.h"

/* With `of_run`, the model has just been trained, and its recipe is listed too. */
void html_settings(FILE *out, const arguments *args, const pleat_context *context,
                   const pleat_model *model, const pleat_dataset *data, bool of_run);
