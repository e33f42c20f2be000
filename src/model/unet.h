/* The built-in U-Net, whose form follows from the sizes and the spacing of its data. The rules are
 * those of nnU-Net (Isensee et al., 2021), with budgets that suit a CPU. */
#pragma once

#include "tensor/shape.h"

enum { MOST_UNET_LEVELS = 6, MOST_UNET_WIDTH = 1024 };

typedef struct {
    bool gives_image;             /* rather than a mask */
    tensor_shape typical;         /* of a case, on the model's grid */
    double spacing[SPATIAL_AXES]; /* 0 where it is not known */
    int64_t outputs, upscale[SPATIAL_AXES];
    /* These two are chosen if they are 0. */
    int64_t patch[SPATIAL_AXES];
    int64_t width; /* channels of the first level */
} unet_request;

/* A level works at one resolution, which it reaches by the stride of its first convolution. */
typedef struct {
    int64_t channels, stride[SPATIAL_AXES], kernel[SPATIAL_AXES];
} unet_level;

typedef struct {
    unet_request request;
    tensor_shape patch;
    int levels;
    unet_level level[MOST_UNET_LEVELS];
} unet_plan;

unet_plan unet_plan_for(const unet_request *request);

/* The input and the layers of a description. */
void describe_unet(const unet_plan *plan, text_buffer *text);

/* The same in a few words. */
void summarize_unet(const unet_plan *plan, text_buffer *text);
