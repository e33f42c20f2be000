/* The config.json that timm saves beside weights, which says how their images were prepared. */
#pragma once

#include "base/limits.h"
#include "formats/directory.h"
#include "tensor/layout.h"

enum { MAX_TIMM_CHANNELS = 64 };

typedef struct {
    path_text path;
    char architecture[MAX_NAME];
    tensor_shape input; /* zeros if there is no such file */
    float mean[MAX_TIMM_CHANNELS], deviation[MAX_TIMM_CHANNELS];
    double crop_share; /* of the scaled image's shorter side, that the input keeps */
    bool bicubic;
} timm_config;

/* A config.json that is not timm's is passed over, for Transformers' preprocessor_config.json. */
pleat_status timm_config_read(const char *weights_path, timm_config *config, pleat_error *error);
