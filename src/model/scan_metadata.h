/* The task of a model on scans, and its preparation, as a JSON text. */
#pragma once

#include "model/model.h"

#define KEY_SCANS "pleat.scans"

/* Free the text. NULL if memory runs out. */
char *scans_to_json(const pleat_model *model);

/* Comes before the classes. `text` is NULL or empty for a file without the key. */
pleat_status scans_from_json(const char *text, pleat_model *model, pleat_error *error);
