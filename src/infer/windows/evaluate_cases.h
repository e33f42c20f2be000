/* Scoring whole cases, each on the grid of its own files: Dice for masks, PSNR for images. */
#pragma once

#include "infer/windows/windows.h"

/* Collective. The result is one allocation. */
pleat_status evaluate_cases(pleat_context *context, const pleat_model *model,
                            const pleat_dataset *data, const pleat_window_options *options,
                            pleat_evaluation **evaluation, pleat_error *error);
