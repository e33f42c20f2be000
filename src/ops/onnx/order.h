/* Giving a layer its inputs in an order that it can take.
 *
 * Reshape and Transpose make no layer: they change a value's *view* of one. So before layer_on, an
 * operator says what it needs of each image, and gets a rearranging layer only if the image does
 * not lie so already. These calls change the input for the current node alone.
 *
 *   The operator                       Calls before          And after add_layer
 *   has channels on axis 1             require_layer
 *   treats every value alike           require_image         result_like, or add_elementwise_layer
 *   works along some axes              require_any_order     result_in_order
 *   wants some axis as the channels    require_channels_on   result_in_order
 *   broadcasts, or joins               require_one_order     result_in_order
 *
 * Axis 0 belongs to the batch. An operator that names it makes these calls fail, and the graph is
 * then imported again as one sample, in which axis 0 is like any other. */
#pragma once

#include "ops/onnx/merging.h"

enum { NO_AXIS = -1 };

/* Which of a layer's axes each of ONNX's is: LAYER_CHANNELS, or LAYER_PIXELS + AXIS_D, H or W. One
 * that has a single index in each sample, as the batch has, may be NO_AXIS. */
typedef struct {
    int rank, of[MAX_AXES];
} axis_order;

/* Sets of ONNX's axes have bit i for axis i, as resolve_axes gives them. This is the set of the
 * layer's axes that they are. */
unsigned layer_axes_of(const axis_order *order, unsigned axes);

/* As a node that lies in this order counts them. */
int spatial_axes_of(const axis_order *order);

/* Channels on axis 1, and then the last of the spatial axes; for a rank of up to 5. */
axis_order usual_order(int rank);

/* Takes the image as it lies. The operator works along `axes`, so none of those is NO_AXIS. */
pleat_status require_any_order(importer *im, value *v, unsigned axes, axis_order *order,
                               pleat_error *error);

/* The same, but ONNX's axis `channels` must be the layer's channels. */
pleat_status require_channels_on(importer *im, value *v, int channels, unsigned axes,
                                 axis_order *order, pleat_error *error);

/* Gives the images among `values` the highest rank of them all, as NumPy does, and the order in
 * which the largest lies. Constants only count for the rank and for the axes that the order must
 * have. Sizes are not compared. */
pleat_status require_one_order(importer *im, value *const *values, int count, unsigned axes,
                               axis_order *order, pleat_error *error);

/* Makes *laid the constant as a layer in this order would hold it: *shape has 1 wherever it is
 * broadcast, and its numbers come as CxDxHxW. It is the same tensor, still unread and able to
 * learn, unless its numbers have to move. */
pleat_status constant_in_order(importer *im, const value *constant, const axis_order *order,
                               value *laid, tensor_shape *shape, pleat_error *error);

/* Whether the value's numbers come in the order of its layer's CxDxHxW, whatever its shape. */
static inline bool is_plain_view(const value *v)
{
    return v->view.count == 0;
}

/* Makes that so, in a layer of this shape, for an operator that groups axes in its own way. */
pleat_status require_shape(importer *im, value *v, tensor_shape shape, int spatial_axes,
                           pleat_error *error);

/* These change how the result sees its layer, whatever rank add_layer was given. */

/* As `x` sees its own layer, which has the same shape. */
void result_like(importer *im, const value *x);
/* With the layer's sizes on the axes of this order. */
void result_in_order(importer *im, const axis_order *order);
/* add_layer, result_in_order, and a reshape. */
pleat_status add_layer_seen_as(importer *im, node *n, const axis_order *order, onnx_shape shape,
                               pleat_error *error);
/* Drops axes of size 1, as keepdims=0 does. */
void squeeze_result(importer *im, unsigned axes);

/* What the importer's own operators build on. */

/* The image's shape, with only one sample's share of axis 0. */
onnx_shape sample_shape(const importer *im, const value *v);
/* Fails if `axes` has that of the batch, and asks for the import as one sample. */
pleat_status spare_the_batch(importer *im, unsigned axes, pleat_error *error);
bool lies_in_order(const importer *im, const value *v, const axis_order *order);
/* Gives the value a layer of this shape and a plain view, even if it has them already. */
pleat_status rearrange_into(importer *im, value *v, tensor_shape shape, int spatial_axes,
                            pleat_error *error);
/* Axis i becomes what axis perm[i] was. */
pleat_status transpose_image(importer *im, value *v, const int *perm, pleat_error *error);
