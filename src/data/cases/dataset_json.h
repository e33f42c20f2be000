/* The dataset.json of the Medical Segmentation Decathlon and of nnU-Net. */
#pragma once

#include "base/names.h"
#include "model/scan_preparation.h"

/* {0} if there is none. */
typedef struct {
    char *path;
    bool is_nnunets; /* rather than the Decathlon's */
    name_list channels;
    name_list
        channel_kinds; /* their names, folded for comparing; the last serves any further one */
    name_list classes; /* the background first, and the others in the order of their labels */
    int32_t labels[MAX_SCAN_CLASSES];
    bool has_ignored_label;
    int32_t ignored_label;
} dataset_json;

/* Call dataset_json_free even on failure. */
pleat_status dataset_json_read(const char *path, dataset_json *declared, pleat_error *error);
void dataset_json_free(dataset_json *declared);

/* As "7", or "#ff8000" for a colour. */
sizes_text format_label(int32_t label);

/* Whether the first comes before the second among classes: 0 leads, and then they rise. */
static inline bool label_precedes(int32_t a, int32_t b)
{
    return a != b && (a == 0 || (b != 0 && a < b));
}

static inline int32_t label_of_colour(int32_t rgb)
{
    return rgb == (rgb & 0xff) * 0x010101 ? rgb & 0xff : LABEL_IS_COLOUR | rgb;
}
