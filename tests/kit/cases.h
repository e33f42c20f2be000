/* What the kit's U-Net learns from, and the check of its masks. */
#pragma once

/* Writes noisy volumes with bright balls, which their masks mark: the data set cases/, and a larger
 * scan.nii.gz with its mask.nii.gz. */
void write_cases(void);

/* The arguments are three masks: a device's, the CPU's from the same model, and the true one. */
int compare_masks(int argc, char **argv);
