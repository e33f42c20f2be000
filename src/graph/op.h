/* The row of an op: all that the rest of pleat knows about a kind of layer. Each op is a file in
 * ops/. A member that is left out means "no", or what its comment says.
 *
 * Functions get the node, and the shapes of its inputs. */
#pragma once

#include "graph/layer.h"
#include "graph/settings.h"

/* How ranks, or tiles, share out the result. */
typedef struct {
    /* Whether some of the pixels, or some of the channels, can be computed on their own. */
    bool by_pixels, by_channels;
    /* What a region of the result reads of input `index`. NULL means the same region, and all of
     * any axis along which the input is broadcast. The channels that are read may not depend on
     * which pixels the result has. */
    tensor_region (*input_region)(const node *n, const tensor_shape *inputs, int index,
                                  tensor_region result);
    /* Its settings start with a window for each axis, whose pads then follow a part's edges. */
    bool has_window;
    /* Channels are shared out in this many equal groups. NULL or 1 leaves each channel free. */
    int64_t (*channel_groups)(const node *n);
    /* Changes the other settings of a whole node so that it computes only `result`. */
    void (*restrict_to)(node *n, tensor_region result);
    /* In training, a result depends on its whole channel in all samples, so the op adds up two
     * doubles for each channel with share.peers, once in each direction. */
    bool sums_over_batch;
    /* A result depends on all the pixels of its own sample, so the op adds up two doubles for each
     * channel and sample with share.peers, once in each direction. */
    bool sums_over_pixels;
    /* Changes settings that hold sizes, when the graph's input goes from one shape to another. */
    void (*follow_input)(node *n, tensor_shape before, tensor_shape now);
    /* Whether its weights for a result's neighbours change from place to place, or with the size of
     * its input, in another way than a whole stride repeats. Tiles could not do its work. */
    bool (*depends_on_place)(const node *n, const tensor_shape *inputs);
} op_split;

/* What the op is to its neighbours, and which of them its runners can take in. */
typedef struct {
    activation function; /* it is just this; see node_activation_settings */
    bool is_sum;         /* of inputs of one shape */
    bool is_batch_norm;
    bool is_scale; /* a WEIGHT and perhaps a BIAS for each channel, which `takes_norm` takes too */
    bool centers_channels; /* a constant that is added to a channel of its input changes nothing */
    bool joins_inputs;     /* it sets them side by side along one axis */

    bool takes_norm;         /* a batch norm after it, where no gradient passes */
    bool takes_residual;     /* a sum after it, whose other input becomes its last */
    unsigned activations;    /* ENDS_WITH each that may come after it */
    bool commutes_with_relu; /* so it takes one that comes before it, too */
    /* Where no gradient passes, it also takes a sum, or any of INLINE_ACTIVATIONS. */
    bool frozen_takes_residual, frozen_takes_any_activation;
} op_fusion;

#define ENDS_WITH(activation) (1U << (activation))
_Static_assert(ACTIVATION_COUNT <= 32, "each activation has a bit");

/* The work of one pass. Values moved are those of tensors and of parameters. */
typedef struct {
    double flops, tensor_values, parameter_values;
} pass_cost;

typedef struct {
    pass_cost passes[3];      /* by pleat_pass */
    int64_t batch_rounded_to; /* its CPU kernels take a multiple of so many samples; 0 for any */
} op_cost;

/* What one part gets from the others in the forward pass. Backward sends as much back. */
typedef struct {
    int64_t values; /* of each sample */
    int64_t count;  /* about how many messages bring them */
} part_messages;

/* It holds 0 too. */
typedef struct {
    double low, high;
} value_range;

typedef enum { NO_SOFTMAX, SOFTMAX, LOG_SOFTMAX } softmax_kind;

/* One channel of one of a graph's nodes. */
typedef struct {
    int place;
    int64_t channel;
} channel_place;

typedef struct op {
    const char *name;
    int version; /* of the first description format that has it, if that is not 1 */
    const setting *settings;
    enum { ONE_INPUT, TWO_INPUTS, SEVERAL_INPUTS } arity;

    /* Checks the settings, and sets the node's shape and parameters. The shape starts as that of
     * the first input. */
    pleat_status (*infer)(node *n, const tensor_shape *inputs, pleat_error *error);
    bool (*is_identity)(const node *n, const tensor_shape *inputs, bool training);
    /* Another op that does this node's work better with the same parameters, or NULL. */
    const struct op *(*runs_as)(const node *n, const tensor_shape *inputs);

    tensor_set backward_reads;
    bool has_in_place_gradient; /* the first input's dx may be the same array as dy */

    op_split split;
    op_fusion fusion;
    /* If each channel of the result is one of an input's, pixel by pixel: which. Otherwise the
     * place is NO_INPUT. `nodes` are the graph's. */
    channel_place (*channel_source)(const node *n, const node *nodes, int64_t channel);

    /* For one sample. NULL means one sweep over its tensors in each direction. */
    op_cost (*cost)(const node *n, const tensor_shape *inputs);
    /* If its work is a convolution, which conv/ can price exactly. */
    pleat_status (*convolution)(const node *n, const tensor_shape *inputs, int64_t batch,
                                conv_geometry *geometry, pleat_error *error);
    /* For an op of ops/ranks/. It answers for any part, and not only for the node's own. */
    part_messages (*messages)(const node *n, int part);

    /* What a classifier's last layers and its initial weights need to know. */
    bool picks_values;  /* in inference, each result is one of its input's values */
    bool gives_indices; /* which no sum or mean may be taken of */
    bool rectifies;     /* it about halves the variance of a signal */
    softmax_kind (*softmax_of_sample)(const node *n); /* if that is over all of its values */
    bool normalizes; /* within each sample, so its network has had no batch norm to fold */
    /* For an op through which probabilities stay probabilities, if its constants allow: the range
     * of its results. `weights` is the graph's arena. */
    value_range (*result_range)(const node *n, const float *weights, const value_range *inputs);

    const struct onnx_forms *onnx; /* see ops/onnx/forms.h */
    const op_runner *run[BACKEND_COUNT];
} op;

/* A node of this op that reads one input, with the usual settings. */
node node_of(const op *kind, int input);

/* The windows of a node whose op has them. */
static inline axis_window *node_windows(const node *n)
{
    return (axis_window *)n->settings;
}

/* Of a node whose op is a `fusion.function`, whose settings are up to two doubles. */
static inline activation_settings node_activation_settings(const node *n)
{
    const double *numbers = SETTINGS_OF(n, const double);
    return (activation_settings){(float)numbers[0], (float)numbers[1]};
}

conv_axis node_window_axis(const node *n, tensor_shape input, int axis);

/* These two apply the row, or its default. */
tensor_region node_input_region(const node *n, const tensor_shape *inputs, int index,
                                tensor_region result);
op_cost node_cost(const node *n, const tensor_shape *inputs);

/* Cuts a whole node down to `result`. Its first input, whose whole shape is `input`, comes as the
 * region `read`, and windows take all the rest for padding. */
void node_restrict(node *n, tensor_shape input, tensor_region read, tensor_region result);

/* The doubles that an op adds up with its peers, in each direction: two rows of whole cache lines
 * for the batch, and the number of terms; or two such rows for each of `samples`. */
static inline int64_t shared_sum_doubles(const op *kind, int64_t samples, int64_t channels)
{
    const int64_t rows = 2 * round_up(channels, LINE);
    return kind->split.sums_over_pixels ? samples * rows : rows + 1;
}

/* The op whose runners run the node. */
static inline const op *node_runner(const node *n)
{
    return n->share.runner ? n->share.runner : n->op;
}

/* Functions that many rows share. */

/* The pixels under the windows, of the result's own channels. Along an axis that the result covers
 * whole, that counts as the whole input. */
tensor_region region_under_windows(const node *n, const tensor_shape *inputs, int index,
                                   tensor_region result);
tensor_region region_of_whole_input(const node *n, const tensor_shape *inputs, int index,
                                    tensor_region result);

/* Each direction goes over the tensors this many times. */
op_cost cost_of_sweeps(const node *n, const tensor_shape *inputs, double sweeps);

/* Each weight is multiplied once for each pixel of the result. */
op_cost cost_of_product(const node *n, const tensor_shape *inputs);

bool keeps_its_shape(const node *n, const tensor_shape *inputs, bool training);

/* For results that lie between 0 and the inputs. */
value_range range_of_inputs(const node *n, const float *weights, const value_range *inputs);
