/* The format's version, and a model's class names and preprocessing as JSON texts, which
 * safetensors and ONNX files hold under the same keys. */
#pragma once

#include <jansson.h>

#include "model/model.h"
#include "model/record_metadata.h"

#define FORMAT_VERSION 2
#define KEY_FORMAT "pleat.format"
#define KEY_CLASSES "pleat.classes"
#define KEY_PREPROCESSING "pleat.preprocessing"

/* The oldest version that holds the model, which is the one that is written. */
int format_version(const pleat_model *model, bool scaling_in_graph);

/* Refuses the value of KEY_FORMAT unless this release can read such a file. */
pleat_status check_format_version(const char *text, pleat_error *error);

/* Free the text. NULL if memory runs out. */
char *classes_to_json(const pleat_model *model);
char *preprocessing_to_json(const pleat_model *model, bool in_graph);

pleat_status classes_from_json(const char *text, pleat_model *model, pleat_error *error);
pleat_status preprocessing_from_json(const char *text, pleat_model *model, pleat_error *error);

/* Comes after the classes and the run. `text` is NULL or empty for a file without the key. */
pleat_status trained_on_from_json(const char *text, pleat_model *model, pleat_error *error);

json_t *json_of_floats(const float *values, int64_t count);

/* These are false unless there are `count` finite numbers, or a known "interpolation" or none. */
bool read_channel_values(const json_t *list, float *values, int64_t count, bool positive);
bool read_interpolation(const json_t *object, bool *bicubic);
