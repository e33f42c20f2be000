/* Programs mark any fourth band of a TIFF as alpha, even near infrared. The mark decides unless an
 * option does; but no model is trained without a band that may be a measurement. */
#pragma once

#include "backend/context.h"
#include "data/dataset.h"

typedef struct {
    int64_t channels;
    bool channels_were_asked, has_weights;
} trained_input;

/* For training a network with this input. Says that the band is left out if it is only opaque or
 * clear in some evenly spaced files; if it has other values, it fails with the option for each
 * reading. */
pleat_status check_alpha_is_settled(const pleat_context *context, const pleat_dataset *data,
                                    trained_input input, pleat_error *error);
