/* One case's result beside its mask or its target. */
#pragma once

#include "infer/windows/windows.h"
#include "task/voxels.h"

/* Where a case's scores go. All start as zeros, and only the first rank of `w` changes them. */
typedef struct {
    double squared_error, psnr, input_psnr; /* the first is a mean */
    int64_t windows;
} case_record;

typedef struct {
    case_record *record;
    class_overlap *overlaps; /* [classes] */
    int64_t *confusion;      /* [true class][predicted class], which other cases add to as well */
} case_scores;

/* Collective. */
pleat_status score_case(pleat_windows *w, const pleat_dataset *data, int64_t index,
                        case_scores scores, pleat_error *error);
