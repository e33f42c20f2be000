/* The format's version, and a model's class names and preprocessing as JSON texts, which
 * safetensors and ONNX files hold under the same keys. */
#pragma once

#include "nn/model.h"

#define FORMAT_VERSION 1
#define KEY_FORMAT "pleat.format"
#define KEY_CLASSES "pleat.classes"
#define KEY_PREPROCESSING "pleat.preprocessing"

/* Refuses the value of KEY_FORMAT unless this release can read such a file. */
pleat_status check_format_version(const char *text, pleat_error *error);

/* Free the text. NULL if memory runs out. */
char *classes_to_json(const pleat_model *model);
char *preprocessing_to_json(const pleat_model *model);

pleat_status classes_from_json(const char *text, pleat_model *model, pleat_error *error);
pleat_status preprocessing_from_json(const char *text, pleat_model *model, pleat_error *error);
