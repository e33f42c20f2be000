/* The sweeps over a tensor that batch, instance and group norm share. Each direction sums every
 * channel over a *set* of pixels, which is the batch or one sample. The op turns those sums into a
 * few numbers for each channel, and a second sweep applies them, with a residual sum (the layer's
 * second input) and an activation. */
#pragma once

#include "conv/deferred.h"
#include "graph/op.h"

#define NORM_ACTIVATIONS                                                                     \
    (ENDS_WITH(ACTIVATION_RELU) | ENDS_WITH(ACTIVATION_RELU6) | ENDS_WITH(ACTIVATION_SILU) | \
     ENDS_WITH(ACTIVATION_LEAKY_RELU) | ENDS_WITH(ACTIVATION_HARD_SWISH))

/* It takes its sums in one sweep, and applies them in another. */
op_cost cost_of_norm(const node *n, const tensor_shape *inputs);

/* Sets what backward reads, and which gradient stays in dy. */
void plan_norm_backward(layer *l);

/* One run of a layer on the CPU, or of some of its sets. */
typedef struct {
    const layer *l;
    const layer_call *call;
    int threads;
    range sets;
    int64_t all_sets, pixels, channels; /* pixels: of a set */
    int64_t fold;  /* pixels that the kernels take as one, so that few channels fill the vectors */
    int64_t row;   /* floats that hold the channels of those */
    int64_t parts; /* of a set */
} norm_sweeps;

void prepare_sweeps(layer *l);
norm_sweeps sweeps_of(const layer *l, const layer_call *call);

/* Two numbers for each channel of a set. Those of all sets follow each other, as ranks add them up;
 * see shared_sum_doubles. */
typedef struct {
    double *first, *second;
} channel_totals;

channel_totals totals_of(const norm_sweeps *s, int64_t set);

/* Forward. The totals become those of x and x^2. */
void sum_moments(const norm_sweeps *s);

typedef struct {
    double mean, inverse_deviation, weight, bias;
} channel_norm;

void set_channel_norm(const norm_sweeps *s, int64_t set, int64_t channel, channel_norm norm);
void normalize(const norm_sweeps *s);

/* A layer that gives a table sets each sample's norms there, and does not apply them. Its channels
 * are a multiple of LINE. */
int64_t norm_table_floats(int64_t channels);
channel_norms norms_in_table(const float *table, int64_t channels, float slope);

/* Backward. With dz the gradient at the activation's input, the totals become those of dz and of
 * dz (x - mean). */
void sum_gradients(const norm_sweeps *s);
/* Its last step, for totals that were taken about the float that stands for the mean. */
void recentre_gradient_totals(const norm_sweeps *s);
double inverse_deviation(const norm_sweeps *s, int64_t set, int64_t channel);

/* dx = dz weight inverse_deviation + offset + slope (x - mean). */
void set_channel_gradient(const norm_sweeps *s, int64_t set, int64_t channel, double offset,
                          double slope);
void propagate_gradient(const norm_sweeps *s);

/* The numbers for each channel that the sweeps which write a result take. */
norm_block rows_of_set(const norm_sweeps *s, int64_t set);
