/* A small picture of one image of a data set. */
#pragma once

#include <pleat/scans.h>

#include "backend/context.h"

pleat_status draw_thumbnail(const pleat_context *context, const pleat_dataset *data, int64_t index,
                            int64_t side, pleat_picture **picture, pleat_error *error);
