/* From a sheet to a data set for each split. All have the same classes, and their files are in the
 * order of their paths, whatever that of the rows. */
#pragma once

#include "data/dataset.h"
#include "data/labels/sheet.h"

/* `parts` start as {0}; one for a split that has no labelled images stays so. They take their paths
 * out of the index. Rows that have faults are left out. Clear the parts even on failure. */
pleat_status sheet_to_parts(label_sheet *sheet, pleat_dataset parts[STORED_SPLITS],
                            pleat_error *error);

/* Fails with the sheet's first fault; or if bad files are skipped, lists the faults in `part`. */
pleat_status report_faults(const label_sheet *sheet, pleat_dataset *part, pleat_error *error);
