/* A model in one safetensors file. docs/formats.md lists the metadata. */
#pragma once

#include "formats/safetensors.h"
#include "model/model.h"

/* Collective over the ranks that hold one of each of the model's parts. */
pleat_status model_file_save(const comm *parts, const pleat_model *model, const char *path,
                             const pleat_save_options *options, pleat_error *error);

/* All of the model but its tensors; NULL if the file holds bare weights. */
pleat_status model_file_describe(const safetensors *file, pleat_model **model, pleat_error *error);
