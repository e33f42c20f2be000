/* Small folders of images with tables beside them, and what is read from those. */
#pragma once

#include "data_files.h"

/* Writes an image for each of `files`, which blanks separate, into a new folder, and names that. No
 * two have the same pixels. */
const char *write_layout(const char *files);

typedef struct {
    const char *files;
    /* Each begins with a line of its path after "> ". Without one, it is labels.csv. */
    const char *tables;
    /* Such as "a.png=cat b.png=cat+dog+ | val: c.png=(1.5)"; or after "!", words of the refusal. */
    const char *expected;
    pleat_dataset_options options; /* but for the size; `labels` counts from the folder */
    const char *remark;            /* words of a notice, or NULL */
} reading_case;

void check_readings(const reading_case *cases, int count);
