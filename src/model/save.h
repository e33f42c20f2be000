/* Writing a model that all ranks hold, whole or in parts. Both are collective. */
#pragma once

#include "backend/context.h"
#include "model/model.h"

pleat_status model_save(const pleat_context *context, const pleat_model *model, const char *path,
                        const pleat_save_options *options, pleat_error *error);
pleat_status model_check_save(const pleat_context *context, const pleat_model *model,
                              const char *path, pleat_error *error);
pleat_status model_export(const pleat_context *context, const pleat_model *model, const char *path,
                          bool with_scaling, pleat_error *error);
