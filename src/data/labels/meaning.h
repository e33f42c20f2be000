/* What a sheet's cells mean: the task, the classes, and which of them each text stands for. */
#pragma once

#include "data/labels/sheet.h"

/* Start from {0}. */
typedef struct {
    pleat_task task; /* PLEAT_TASK_AUTO for one class an image */
    name_list classes;
    /* Value i of the sheet stands for the classes from starts[i] up to starts[i + 1]. */
    int64_t *starts;
    int32_t *labels;
} sheet_meaning;

/* Call meaning_free even on failure. */
pleat_status find_meaning(label_sheet *sheet, sheet_meaning *meaning, pleat_error *error);
void meaning_free(sheet_meaning *meaning);
