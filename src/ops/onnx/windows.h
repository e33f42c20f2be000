/* The attributes that convolution and pooling share in ONNX. */
#pragma once

#include "ops/onnx/forms.h"

#define WINDOW_ATTRIBUTES "auto_pad:s dilations:I kernel_shape:I pads:I strides:I "

/* A node's own window, on its input as ONNX sees that. */
typedef struct {
    axis_window axes[SPATIAL_AXES];
    bool ceil;
} onnx_window;

typedef enum { PADS_AS_GIVEN, PADS_VALID, PADS_SAME_UPPER, PADS_SAME_LOWER } auto_pad;

pleat_status read_auto_pad(const importer *im, auto_pad *mode, pleat_error *error);

/* These make the first input a layer. The first takes its taps from the second input, and leaves
 * auto_pad to its caller. */
pleat_status read_filter_window(importer *im, onnx_window *w, pleat_error *error);
pleat_status read_pool_window(importer *im, onnx_window *w, pleat_error *error);
pleat_status apply_auto_pad(importer *im, onnx_window *w, pleat_error *error);

node window_layer(const op *kind, const value *x, const onnx_window *w);

/* If a window's node reads a pad that only adds `fill`, this moves that into its own pads. */
bool take_in_pad(const importer *im, double fill, node *n);
/* Once such a node is certain to be added: forgets the pad, if nothing else can read it. */
void drop_pad(importer *im, const value *padded);

/* For a pool of whole channels, which does not mind how their pixels have been reshaped. */
pleat_status require_channels(importer *im, value *x, pleat_error *error);

/* Writes the main node, and the attributes of these windows. */
void write_window(const layer_writer *l, const char *op_type,
                  const axis_window windows[SPATIAL_AXES]);

static inline int64_t window_reach(const axis_window *w)
{
    return w->dilation * (w->taps - 1) + 1;
}

static inline bool windows_are_padded(const axis_window windows[SPATIAL_AXES])
{
    bool padded = false;
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        padded = padded || windows[axis].pad_before || windows[axis].pad_after;
    return padded;
}

static inline bool windows_are_dilated(const axis_window windows[SPATIAL_AXES])
{
    return windows[AXIS_D].dilation > 1 || windows[AXIS_H].dilation > 1 ||
           windows[AXIS_W].dilation > 1;
}
