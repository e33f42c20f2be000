/* Small data sets of cases that a tiny U-Net learns in a few dozen steps. Each seed gives another
 * case. */
#pragma once

#include "scan_files.h"

/* Noise with a bright ball, labelled BRIGHT, and a dark one, labelled DARK. */
enum { BRIGHT = 3, DARK = 7 };
void draw_blobs(tensor_shape shape, int seed, float *values, uint8_t *labels);

/* FOLDER/images/cSEED.nii.gz and FOLDER/labels/cSEED.nii.gz, in RAS, with voxels of 1 mm. */
void write_blob_volumes(const char *folder, int first_seed, int count);

/* FOLDER/images/cSEED.png, of several sizes. FOLDER/masks/ has 255 on the bright ball. */
void write_blob_pictures(const char *folder, int first_seed, int count);

/* The same with FOLDER/targets/, which have no noise. */
void write_noisy_pictures(const char *folder, int first_seed, int count);
