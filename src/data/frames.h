/* From a caller's interleaved 8-bit frame to a network's input, by the code that serves files. */
#pragma once

#include <pleat/deploy.h>

#include "data/render.h"

/* Start from {0}. It only grows, so frames like earlier ones allocate nothing. */
typedef struct {
    render_scratch render;
    scratch_block rgba;   /* a copy of a frame that is drawn in alpha alone */
    scratch_block sample; /* the result, as CHW floats */
} frame_scratch;

pleat_status frame_render(const kernel_table *kernels, const pleat_model *model,
                          const pleat_frame *frame, frame_scratch *scratch, pleat_error *error);
void frame_scratch_free(frame_scratch *scratch);
