/* A model's record of its training images as JSON, which safetensors and ONNX files both hold. */
#pragma once

#include "model/training_record.h"

#define KEY_TRAINED_ON "pleat.trained_on"
#define KEY_LABELLED_BY "labelled_by" /* within that */

/* Only a checkpoint gets the fingerprints; other files get marks. Free the text. NULL if memory
 * runs out. */
char *record_to_json(const training_record *record, bool for_checkpoint);

/* Fills a record that starts as {0}. Call record_free even on failure. */
pleat_status record_from_json(const char *text, training_record *record, pleat_error *error);
