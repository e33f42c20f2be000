/* Pictures of scans with their masks or images. <pleat/scans.h> says what they show. */
#pragma once

#include <pleat/scans.h>

#include "infer/windows/windows.h"

pleat_status draw_case(pleat_windows *w, const pleat_dataset *data, int64_t index, int64_t side,
                       pleat_picture **picture, pleat_error *error);
pleat_status draw_result(const pleat_windows *w, const pleat_scan *input, const char *result,
                         int64_t side, pleat_picture **picture, pleat_error *error);
