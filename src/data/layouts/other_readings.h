/* What else image files could be labelled by, when their folders are no classes. */
#pragma once

#include "base/error.h"

/* Adds to the message of a refusal the pattern that would take labels from the names of the images
 * under `folder`, or else the options for a table and for names. Returns `status`. */
pleat_status offer_other_readings(const char *folder, pleat_status status, pleat_error *error);
