/* The layers that put all of a sample's values in another order, as views, and back. */
#pragma once

#include "graph/op.h"
#include "tensor/view.h"

extern const op op_rearrange, op_shuffle, op_depth_to_space, op_space_to_depth;

typedef struct {
    number_list split, order, shape;
} rearrange_settings;

/* Which changes slowest along the deep tensor's channels: the shallow one's channel, as in PyTorch,
 * or the place in the block, as in TensorFlow. */
enum { MODE_CRD, MODE_DCR, MODES };

typedef struct {
    int64_t block[SPATIAL_AXES], mode, groups;
} shuffle_settings;

/* Of a node of any of the last three ops. */
tensor_view shuffle_view(const node *n, tensor_shape input);

/* The simplest node that reads `source` through a view of at most MAX_LIST_NUMBERS loops, and holds
 * what it sees in this shape. Shuffles go first, because they hold for images of any size. */
node rearranging_node(const node *source, const tensor_view *view, tensor_shape shape,
                      int spatial_axes);

/* The input that `view` reads as a row-major array: loop i runs along axis perm[i] of `sizes`. */
void view_as_transposition(const tensor_view *view, int64_t *sizes, int64_t *perm);

/* The channels, and the last of the spatial axes. */
number_list listed_sizes(tensor_shape shape, int64_t spatial_axes);
