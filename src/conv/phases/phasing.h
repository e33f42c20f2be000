/* One driver for the layers that square tiles do not suit: strided ones, filters along one axis,
 * and very few channels.
 *
 * Along each axis, the taps are dealt into the *phases* of the stride, and a long phase is cut into
 * *segments*. Each *part* that this leaves is a short correlation of stride 1. An axis is either
 * transformed, by Winograd or an FFT, or summed directly, which is a transform of one point and
 * segments of one tap. All the parts are added up in the products, at each point. A phase that is a
 * tap short skips Winograd's point at infinity, so 3 taps at stride 2 take 2m + 1 products for m
 * results. In the input gradient, the phases are those of the result, and each is a *branch* of
 * parts with sums of its own.
 *
 * A block of tiles is *staged* in cache first: padded, widened to floats, with the channels and the
 * phases side by side. So nothing after that knows of layouts, types or edges. Segment q of tile i
 * reads the same sources as segment 0 of tile i + q, so those are staged once, in a *slot*.
 *
 * Fused, each thread takes blocks of its own, and the filters are transformed beforehand. Swept,
 * all threads share a large block, and each transforms a piece of the filters just before use. */
#pragma once

#include "conv/algorithm.h"
#include "conv/deferred.h"
#include "kernels/phases.h"

/* KNOB_KIND holds the size of each axis' transform in a byte, D lowest; 0 if it has none.
 * KNOB_TENSOR_GROUPS is set only in the plan of one group: how many such the tensors hold. */
enum { KNOB_TILES, KNOB_SWEPT, KNOB_TENSOR_GROUPS = KNOB_KIND + 1 };

/* Boxes of tiles have one more axis: the images, or with a dilation their sub-images. */
enum { AXIS_IMAGES = SPATIAL_AXES, BOX_AXES };

typedef struct {
    range along[BOX_AXES];
} tile_box;

typedef struct {
    const line_transform *transform; /* NULL if the axis is summed directly */
    int64_t points, step;            /* of a tile: its products, and its results in each phase */
    int64_t phases, segments, segment_taps;
    int64_t spacing, sub_images; /* from a dilation */
    /* In an input gradient, so many phases of the result read their sources one pixel later. */
    int64_t late_phases;
} phased_axis;

/* Phase p of staged pixel v is the tensor's pixel (v * stride + p) * spacing + origin + sub-image.
 * Tile i has the slots from i * advance to i * advance + halo, and slot j the `span` staged pixels
 * from j * step on. */
typedef struct {
    int64_t extent, origin, stride, phases;
    int64_t span, advance, halo;
} side_axis;

/* The sources or the results, as [point][image][slot D][slot H][slot W][phase][channel]. */
typedef struct {
    side_axis axes[SPATIAL_AXES];
    int64_t channels;
    side_steps tensor;
    int64_t slot[BOX_AXES], phase, channel, point; /* strides */
    int64_t floats;                                /* of all the points */
    int64_t row_slots;                             /* along W, that are staged together */
    int64_t ahead; /* from a pixel of the tensor to one that is moved a little later */
    bool in_place; /* nothing is staged: the products find the pixels in their tensor */
    bool by_plane; /* W comes last instead, as it does in the tensor */
    bool for_norm; /* it is staged, since a norm's work is done in the copy; see deferred.h */
    bool unstaged; /* the transform along W takes the tensor's own pixels */
} staged_side;

typedef struct {
    phased_axis axes[SPATIAL_AXES];
    staged_side source, result; /* the weight gradient reads both */
    bool is_fft, is_direct, swept;
    bool backward;      /* dy is the source, and the filters are turned round */
    bool dots;          /* results are so few that source channels fill the lanes */
    bool joint;         /* results are so few that all their phases share vectors, as one branch */
    bool spills;        /* a block outgrows L2 */
    bool queues_pixels; /* the products fetch the pixels of the next block */
    int64_t term_channels; /* that have terms of their own, being too few for a loop; else 1 */
    int64_t points, branches, branch_parts; /* branch_parts: at most */

    /* Sources are staged a block at a time, and results a batch. Only direct sums, which have the
     * most to gain from L1, have several batches in a block. */
    int64_t tiles[BOX_AXES], block[BOX_AXES], batch[BOX_AXES];

    /* A *piece* of the filters is a chunk of the sources and a panel of the results. It holds a
     * *matrix* [source][width], or with dots [result][width], for each point of each part. */
    int64_t chunk, chunks, panel, panels, width;
    int64_t matrix_floats, matrices, branch_matrices; /* branch_matrices: at most */
} phasing;

const line_transform *line_transforms(const cpu_team *cpu, bool is_fft);
bool phases_use_fft(const conv_algorithm *algorithm);
phasing phasing_of(const conv_plan *plan);

static inline int64_t taps_of_a_phase(const conv_axis *a)
{
    return ceil_div(a->taps, a->stride);
}

/* At most so many channels are too few for the lanes. */
enum { THIN_CHANNELS = 4 };

/* The largest tiles amplify rounding errors so much that only this many terms may be added in a
 * row. */
enum { DELICATE_SUM = 64 };

static inline bool amplifies_most(const phasing *p)
{
    return !p->is_fft && p->axes[AXIS_D].points == 1 && p->points > 64;
}

static inline int64_t box_tiles(const int64_t sizes[BOX_AXES])
{
    return sizes[AXIS_D] * sizes[AXIS_H] * sizes[AXIS_W] * sizes[AXIS_IMAGES];
}

static inline int64_t slots_for(const side_axis *a, int64_t tiles)
{
    return (tiles - 1) * a->advance + a->halo + 1;
}

static inline int64_t side_phases(const staged_side *side)
{
    return side->axes[AXIS_D].phases * side->axes[AXIS_H].phases * side->axes[AXIS_W].phases;
}

/* The columns of a branch's products. */
static inline int64_t branch_results(const phasing *p)
{
    return p->result.channels * (p->joint ? side_phases(&p->result) : 1);
}

static inline int64_t packed_matrix_floats(const phasing *p)
{
    return p->chunks * p->panels * p->matrices * p->matrix_floats;
}

/* A part along one axis. Tap i of it is the filter's tap first_tap + i * tap_step. */
typedef struct {
    int64_t taps, first_tap, tap_step;
    int64_t points; /* that have matrices of their own: 1 if they share one, and 0 without taps */
    int64_t used_points;
    int64_t slot, source_phase, result_phase;
} axis_part;

axis_part part_along(const conv_plan *plan, const phasing *p, int axis, int64_t phase,
                     int64_t segment);
