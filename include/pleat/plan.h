/* Lower bounds on a convolution's memory traffic, and the cost of training a model on many ranks.
 * docs/communication.md explains the model behind both. A word is 4 bytes, and link speeds are for
 * each rank and direction. */
#ifndef PLEAT_PLAN_H
#define PLEAT_PLAN_H

#include <pleat/conv.h>
#include <pleat/model.h>
#include <pleat/timeline.h>

/* One rank, and its links. A field that is 0 gets a default. */
typedef struct pleat_hardware {
    size_t size;
    double flops; /* peak FLOP/s; by default a guess at the context's threads */
    /* Nonzero: the rank is a processor like the context's, so pleat's own algorithms are priced,
     * which may do fewer multiplications. Implied if `flops` is 0. */
    int64_t runs_pleat;
    /* The share of the peak that a rank reaches at any batch. By default it follows from the
     * layers, and falls with the batch. */
    double efficiency;
    double memory_bandwidth; /* bytes a second; by default 1 for every 8 FLOP/s */
    int64_t memory;          /* bytes; by default there is no limit */
    double link_gbps;        /* 25 */
    double latency_us;       /* 5 */
    double link_burst;       /* bytes that a rate limit lets through at once after a pause */
    double host_gbps; /* the rate at which moving messages takes all of a rank's time; no cost */
    /* A group of ranks that lies within one node has a link of its own. */
    int64_t node_ranks;     /* 1 */
    double node_gbps;       /* 100 */
    double node_latency_us; /* 1 */
    /* The rate of a message while no other rank sends, as between a pipeline's stages. It is above
     * link_gbps, which is its default, where ranks or directions share one limit. */
    double one_way_gbps;
} pleat_hardware;

PLEAT_API void pleat_hardware_init(pleat_hardware *hardware, size_t size);

/* Fills the fields that are 0 with measurements, for about `seconds`, of the context's threads and
 * of the links among its ranks, if it has several. Collective; all ranks get the same figures. */
PLEAT_API pleat_status pleat_hardware_measure(pleat_context *context, double seconds,
                                              pleat_hardware *hardware, pleat_error *error);

/* The size of this machine's data cache at a level from 1 on, or 0 if it has none or won't say. */
PLEAT_API int64_t pleat_hardware_cache_bytes(int64_t level);

/* Words that must move. A term of 0 is vacuous. Only `compulsory` applies to Winograd and FFT. */
typedef struct pleat_bound {
    double compulsory, footprint, large_filter, small_filter;
    double best;         /* the largest */
    const char *binding; /* and its name */
} pleat_bound;

/* Later releases may add fields at the end. */
typedef struct pleat_conv_traffic {
    double multiplies; /* that touch no padding */
    pleat_bound sequential, per_rank;
    double network_words; /* that some rank must receive, if the data start evenly spread */
    /* The tile for one rank's share of the forward pass; zeros if the memory can hold none. */
    int64_t tile_images, tile_rows, tile_cols, tile_channels, tile_filters;
    int64_t filters_stay; /* nonzero: patches pass over the filters, and not the reverse */
    int64_t tile_is_run;  /* nonzero: it is the one that direct convolution starts from */
    double tile_words;    /* that it loads and stores */
    /* At the rank's peak, and for the tile's words, or else the bound's, at its bandwidth. */
    double compute_seconds, memory_seconds;
    int64_t tile_planes; /* the tile's depth; 1 for images */
} pleat_conv_traffic;

/* For `ranks` processors that each have `fast_memory` bytes; 0 is the size that pleat tiles for.
 * A transposed problem is counted as the convolution from its output to its input, which does the
 * same work. `hardware` may be NULL. Free the result with pleat_free. */
PLEAT_API pleat_status pleat_conv_count_traffic(pleat_context *context,
                                                const pleat_conv_problem *problem,
                                                int64_t fast_memory, int64_t ranks,
                                                const pleat_hardware *hardware,
                                                pleat_conv_traffic **traffic, pleat_error *error);

/* A model, a batch and some hardware. One thread at a time may use it, and its context must outlive
 * it. It holds no weights. */
typedef struct pleat_planner pleat_planner;

typedef struct pleat_planner_options {
    size_t size;
    const pleat_hardware *hardware; /* may be NULL */
    int64_t batch;                  /* of all ranks; 0 for the recipe's, or else 1024 */
    int64_t input[3], input_depth;  /* as in pleat_model_options */
    /* In place of a source: a model that is open, or two figures. The FLOPs are those of the
     * forward pass, and the backward pass takes twice as many. */
    const pleat_model *model;
    double parameters, flops_per_sample;
    /* Of a value in a message (4). pleat sends activations in fp32, but bf16 ones between stages
     * as they are, at half this. Gradients take 2 in bf16, which is also the default if the recipe
     * of `model` has that. */
    int64_t activation_bytes, gradient_bytes;
    int64_t local_batchnorm, no_overlap; /* as in pleat_train_options */
    int64_t micro_batches;               /* likewise, but 0 gives a pipeline its usual number */
    double exchange_share; /* of a step, that exchanges within the model may take (0.1) */
    /* How `source` is opened: the data, task, patch and width that `unet` is planned for. The batch
     * and input above go first. May be NULL. */
    const pleat_model_options *opening;
} pleat_planner_options;

PLEAT_API void pleat_planner_options_init(pleat_planner_options *options, size_t size);

/* `source` is as for pleat_model_open, or NULL if the options give the model. */
PLEAT_API pleat_status pleat_planner_create(pleat_context *context, const char *source,
                                            const pleat_planner_options *options,
                                            pleat_planner **planner, pleat_error *error);
PLEAT_API void pleat_planner_destroy(pleat_planner *planner);

/* Later releases may add fields at the end of this and of each struct below. */
typedef struct pleat_planned_layer {
    const char *name, *kind;
    double parameters;
    double flops;                      /* of one image's forward pass, by direct convolution */
    const pleat_conv_problem *problem; /* of a convolution, for the whole batch; else NULL */
} pleat_planned_layer;

typedef struct pleat_planner_info {
    const pleat_hardware *hardware; /* with its defaults filled in */
    int64_t batch;
    double exchange_share;
    double parameters, forward_flops, backward_flops; /* FLOPs of one image */
    int64_t layer_count;                              /* 0 for a model of two figures */
    const pleat_planned_layer *const *layers;
} pleat_planner_info;

/* Owned by the planner. */
PLEAT_API const pleat_planner_info *pleat_planner_get_info(const pleat_planner *planner);

/* One training step under one split. */
typedef struct pleat_step_estimate {
    char parallel[48];
    double seconds;
    double compute_seconds;  /* with links that cost nothing; a pipeline still fills and drains */
    double exchange_seconds; /* on activations, their gradients and batch norm's sums */
    double gradient_seconds; /* on the all-reduce, beyond what the backward pass hides */
    double efficiency;       /* one rank's time for the batch, over the time of all ranks */
    double bytes_sent;       /* by all ranks */
    double memory;           /* bytes of the fullest rank, without workspaces */
    int64_t fits;
    /* The link that keeps exchanges to their share of the step; infinite if latency takes more. */
    double exchange_gbps;
    const double *layer_bytes_sent, *layer_memory; /* one for each layer */
    int64_t micro_batches;
    int64_t stages;              /* 1 without a pipeline */
    const int64_t *layer_stages; /* one for each layer, from 0 */
} pleat_step_estimate;

/* `parallel` is spelled as in pleat_model_options. "auto" or NULL is the fastest split that fits,
 * and fails with PLEAT_ERROR_MEMORY if none does. Free the result with pleat_free. */
PLEAT_API pleat_status pleat_planner_estimate(pleat_planner *planner, int64_t ranks,
                                              const char *parallel, pleat_step_estimate **estimate,
                                              pleat_error *error);

/* The same step as a time line, with a row for the busiest rank of each stage. Free the result with
 * pleat_free. */
PLEAT_API pleat_status pleat_planner_timeline(pleat_planner *planner, int64_t ranks,
                                              const char *parallel, pleat_timeline **timeline,
                                              pleat_error *error);

/* One change to a run that pays. */
typedef struct pleat_advice {
    const struct pleat_advice *next;
    char flags[112];  /* of `pleat plan`, as in "--gradients bf16" */
    char effect[112]; /* on what is trained; empty if there is none beyond rounding */
    double speedup;   /* in samples a second */
    double memory;    /* bytes of the fullest rank; they fit */
} pleat_advice;

/* Prices each setting that a user could change, alone. It lists those that gain 3% or more, or that
 * let a run fit which does not, with the best first; NULL if there are none. Free the first with
 * pleat_free. */
PLEAT_API pleat_status pleat_planner_advise(pleat_planner *planner, int64_t ranks,
                                            const char *parallel, pleat_advice **advice,
                                            pleat_error *error);

/* Runs a few steps of one rank's share of each stage, with no messages, and corrects the estimates
 * by their time. It takes the memory that the rank would. Collective. */
PLEAT_API pleat_status pleat_planner_rehearse(pleat_planner *planner, int64_t ranks,
                                              const char *parallel, pleat_error *error);

/* The link, in Gbit/s, that hides a data split's all-reduce behind the backward pass, on ranks that
 * are `speed` times as fast as the hardware's: round a ring, and summed in the network. Past one
 * rank to an image, ranks are taken to share images at no cost. Either result may be NULL. */
PLEAT_API pleat_status pleat_planner_required_gbps(pleat_planner *planner, int64_t ranks,
                                                   double speed, double *ring, double *in_network,
                                                   pleat_error *error);

#define PLEAT_PLAN_MAX_RANKS (1 << 20)

/* The fewest ranks whose ring needs more than their link; 0 if there are none up to the maximum. */
PLEAT_API pleat_status pleat_planner_link_limit(pleat_planner *planner, int64_t *ranks,
                                                pleat_error *error);

#endif
