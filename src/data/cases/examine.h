/* Reading one case through, and checking its answer against its scan. */
#pragma once

#include "data/cases/case_files.h"

/* It holds no pointers, so ranks can share it. */
typedef struct {
    pleat_error fault; /* its status is PLEAT_OK for a good case */
    case_facts facts;
    scan_palette palette;
    mask_label labels[MOST_LABELS];
    channel_summary channels[2 * MAX_SCAN_CHANNELS]; /* as in one_case */
} case_findings;

/* `found` starts as zeros. Threads may call this at once. */
void examine_case(const pleat_dataset *data, const one_case *c, case_findings *found);
