/* A whole 1x1 layer, shared among the threads. */
#pragma once

#include "conv/bands/panels.h"
#include "conv/deferred.h"

/* A task is a band of pixels and a part of the panels. */
typedef struct {
    panel_layer layer;
    conv_geometry geometry;
    bool stages; /* each band is first copied, because it is strided or has a `prelude` */
    int64_t band, parts;
} pointwise_plan;

/* What is done to x on its way in: function(x * scale + shift), with a value for each channel. */
typedef struct {
    const float *scale, *shift; /* optional */
    int64_t scale_image;        /* from one image's scales to the next's; 0 if they are the same */
    band_function function;
    bool averages; /* the results for all the pixels that a stride passes over */
} pointwise_prelude;

/* Some of the channels of x, as a tensor of their own. */
typedef struct {
    const float *x;
    int64_t pixel, channels;
} channel_part;

typedef struct {
    int64_t n;
    pointwise_prelude prelude;
    const float *x, *residual; /* the residual is optional */
    float *y;
    int64_t x_pixel, residual_pixel, y_pixel;
    /* Optional, for a plan that stages: tensors that lie side by side in x, the first at x. */
    const channel_part *parts;
    /* Or else, without a stride: what x is to be made of, for that plan. */
    const deferred_source *deferred;
    const conv_plan *deferring;
    /* Or else: the convolution of images whose windows of x are the plan's pixels. */
    const conv_geometry *windows;
} pointwise_call;

/* One group, one tap and no padding, with any stride. */
bool is_pointwise(const conv_geometry *g);

/* The caller gives the layer its function, filters and bias. */
pointwise_plan pointwise_plan_of(const cpu_team *cpu, const conv_geometry *g, bool has_prelude);

int64_t pointwise_scratch_floats(const cpu_team *cpu, const pointwise_plan *plan);
void pointwise_run(const cpu_team *cpu, const pointwise_plan *plan, const pointwise_call *call,
                   float *scratch);
