/* A data set's cases. It lists their scans as its `images` too, which gives their shapes and
 * fingerprints, and lets it be split and filtered as any other. */
#pragma once

#include "data/cases/dataset_json.h"
#include "data/cases/slabs.h"

/* Masks may have one for each class, and one that is ignored. */
enum { MOST_LABELS = MAX_SCAN_CLASSES + 1 };

/* A palette's index shows a colour, and the 1 of a 1-bit file shows 255. Others show themselves. */
typedef struct {
    int32_t stored, shown;
    int64_t voxels;
} mask_label;

/* What reading a case has found. */
typedef struct {
    tensor_shape shape;
    scan_geometry geometry;
    tensor_shape answer_shape; /* as it is stored */
    axes_turn answer_turn;     /* from there to the scan's axes */
    float white, answer_white; /* see scan_white */
    bool is_picture;           /* it can be read as grey or as RGB */
    bool has_alpha;            /* a TIFF has that band beside those of its shape */
    bool answer_lies_elsewhere;
    bool has_palette, is_rgb, is_lossy; /* of the mask */
    bool has_more_labels;               /* than are listed */
    int label_count;
    uint64_t fingerprint;
} case_facts;

/* The caller's values, as [c][d][h][w]. */
typedef struct {
    const void *values;
    element_type type;
    tensor_shape shape;
} case_array;

typedef struct {
    name_list files; /* of the scan; these two only name arrays in memory */
    char *answer_file;
    case_array scan_array, answer_array;
    case_facts facts;
    channel_summary *channels; /* the scan's, and then its alpha's or the target's */
    mask_label *labels;
    bool labels_are_shown; /* rather than stored */
} one_case;

typedef struct case_set {
    pleat_task task;
    one_case *items; /* as many as the data set's images, and then the spare ones */
    int64_t count;
    int64_t spare; /* held out, and only kept until their labels have been counted */
    bool is_inspected;
    dataset_json declared;

    bool has_ignored_label, labels_are_shown;
    int32_t ignored_label;
    scan_palette palette;             /* of the first mask that has one */
    int32_t labels[MAX_SCAN_CLASSES]; /* of the data set's classes */
    char doubt[sizeof(pleat_error)];  /* see pleat_cases_info; or empty */

    scan_orientation orientation; /* the commonest */
    double *scratch;              /* one for each case, for medians */
    int64_t class_voxels[MAX_SCAN_CLASSES], class_cases[MAX_SCAN_CLASSES];
    pleat_cases_info info;
} case_set;

void cases_destroy(case_set *set); /* accepts NULL */
void case_clear(one_case *c);

/* Before the inspection, those that are not kept become spare. */
void cases_filter(case_set *set, const bool *keep);
void cases_drop_spare(case_set *set);

scan_orientation commonest_orientation(const case_set *set);

/* From the axes of a case's file to those of an orientation. */
axes_turn case_turn(const case_facts *facts, scan_orientation orientation);

/* Sets the orientation and the info, but for its counts of labels. */
void describe_sizes(case_set *set);

/* Whether it has so many channels as it is, with its alpha, or as a grey or a colour picture. */
static inline bool case_can_give(const case_facts *facts, int64_t channels)
{
    return channels == facts->shape.c || channels == facts->shape.c + facts->has_alpha ||
           (facts->is_picture && (channels == 1 || channels == 3));
}

/* Of the answer over the scan along an axis of the scan's file; 1 for a mask. */
static inline int64_t case_upscale(const case_facts *facts, int axis)
{
    return facts->answer_shape.size[facts->answer_turn.from[axis]] / facts->shape.size[axis];
}

static inline bool is_ignored(const case_set *set, int32_t label)
{
    return set->has_ignored_label && label == set->ignored_label;
}

/* The value that so large a share of the others are under. It sorts them; there must be some. */
double sort_to_quantile(double *values, int64_t count, double share);

/* The same of the spacings along an axis of the set's orientation, with room for them all in
 * `scratch`. It is 0 unless most scans have one. */
double spacing_quantile(const case_set *set, int axis, double share, double *scratch);
