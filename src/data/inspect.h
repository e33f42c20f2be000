/* Looking once at each sample that is not in memory, with the work shared among ranks. */
#pragma once

#include "backend/context.h"
#include "data/dataset.h"

/* Finds the shapes from the files' headers, and fails at a bad one. With skip_bad_files it decodes
 * them all instead, and drops the bad ones. Labelled files get their fingerprints. */
pleat_status dataset_inspect(const pleat_context *context, pleat_dataset *data, pleat_error *error);

/* For samples whose three axes were taken as a volume's: says how to read one as channels. */
void dataset_tell_of_volumes(const pleat_context *context, const pleat_dataset *data);
