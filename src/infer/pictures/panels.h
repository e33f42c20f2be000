/* Small pictures of one plane of a scan, side by side. */
#pragma once

#include <pleat/scans.h>

#include "formats/scan.h"

enum { MOST_PANELS = 3, MOST_PANEL_SIDE = 4096 };

/* Values of any size that cover the scan's space: its own, a target's, or classes as floats. */
typedef struct {
    tensor_shape shape;
    pleat_status (*read)(void *user, tensor_region region, float *to, pleat_error *error);
    void *user;
} panel_source;

typedef struct {
    int64_t colours; /* 1 or 3 */
    float *values;   /* [h][w][colours] */
    float low, high; /* that become black and white */
} panel;

/* Start from {0}. The first panel is the scan's. */
typedef struct {
    int64_t h, w;
    int64_t plane, planes;
    bool upside_down; /* its rows run toward the patient's head or front */
    panel panels[MOST_PANELS];
    int count;
} panel_row;

/* Sizes the panels so that they have the scan's proportions in space, and picks its middle plane.
 */
void panels_frame(panel_row *row, const scan *image, int64_t side);
void panels_free(panel_row *row);

/* Picks the plane with the most classes above 0, if any has some. */
pleat_status panels_pick_plane(panel_row *row, const panel_source *classes, pleat_error *error);

/* Adds one that is yet to be filled. Three channels or more are shown as colours. */
pleat_status panels_add(panel_row *row, int64_t channels, pleat_error *error);

/* Gives the last panel row `index` of the d * h rows of a source. Its values are `steps[0]` floats
 * apart from pixel to pixel, and `steps[1]` from channel to channel. */
bool panels_want_row(const panel_row *row, tensor_shape shape, int64_t index);
void panels_take_row(panel_row *row, tensor_shape shape, int64_t index, const float *values,
                     const int64_t steps[2]);

/* Adds one, and fills it. */
pleat_status panels_read(panel_row *row, const panel_source *source, int64_t channels,
                         pleat_error *error);

/* Sets a panel's black and white from its values, without the extremes. */
pleat_status panels_fit_contrast(panel_row *row, int index, pleat_error *error);

/* With `masks`, each panel after the first is drawn over that. */
pleat_status panels_encode(const panel_row *row, bool masks, pleat_picture **picture,
                           pleat_error *error);

int32_t class_colour(int64_t class_index);
