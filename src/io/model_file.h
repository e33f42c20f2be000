/* A model in one safetensors file. docs/formats.md lists the metadata. */
#pragma once

#include "io/reader.h"
#include "nn/model.h"

pleat_status model_file_save(const pleat_model *model, const char *path, pleat_error *error);
pleat_status model_file_read(reader *in, pleat_model **model, pleat_error *error);
