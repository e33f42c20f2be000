/* Counting what an ONNX file holds before it is unpacked, which takes up to a hundred bytes of
 * memory for each byte of a field. */
#pragma once

#include "base/text.h"

/* Refuses a file over the limits on nodes and fields. Damage is left for unpacking to find. */
pleat_status check_census(const char *path, slice file, pleat_error *error);
