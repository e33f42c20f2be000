/* Where the voxels of a scan lie in space. */
#pragma once

#include "tensor/shape.h"

/* The ways in which D, H and W run: toward the patient's Right or Left, Anterior or Posterior, and
 * Superior or Inferior. That is nibabel's order backwards, so its RAS is "SAR". Empty if unknown.
 */
typedef struct {
    char toward[SPATIAL_AXES + 1];
} scan_orientation;

/* {0} for a scan without geometry. */
typedef struct {
    scan_orientation orientation; /* the nearest, if the scan is oblique */
    double spacing[SPATIAL_AXES]; /* in mm; 0 where the file does not say */
    /* Only with an orientation, in mm toward R, A and S: the centre of the first voxel, and the
     * step to the next along D, H and W. */
    double origin[3], steps[SPATIAL_AXES][3];
} scan_geometry;

/* Whether it is empty, or has one letter for each axis of space. */
bool orientation_is_valid(scan_orientation orientation);

/* As nibabel and ITK-SNAP's users know it, with the fastest axis first; also the way back. */
scan_orientation orientation_reversed(scan_orientation orientation);

/* Sets the orientation and the spacing from the steps. False if they do not span space. */
bool geometry_from_steps(scan_geometry *geometry);

/* An exact change of axes: axis i of the result is axis from[i], which it may run along backwards.
 */
typedef struct {
    int from[SPATIAL_AXES];
    bool back[SPATIAL_AXES];
} axes_turn;

/* It changes nothing if either is unknown. */
axes_turn turn_between(scan_orientation from, scan_orientation to);

/* How far apart two scans put the same corner, at most, in voxels of the first. The second is
 * turned to the first's orientation. INFINITY if their sizes then differ, and otherwise 0 unless
 * both have an orientation. */
double geometry_distance(tensor_shape shape, const scan_geometry *geometry,
                         tensor_shape other_shape, const scan_geometry *other);
