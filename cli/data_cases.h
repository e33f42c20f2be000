/* What `pleat data` says of a split whose samples are cases. */
#pragma once

#include "cli.h"

/* One line, after the split's name. */
void print_case_sizes(const pleat_dataset_info *info);

/* The lines on channels and on the ignored label, if there is anything to say. */
void print_case_settings(const pleat_dataset_info *info);

/* As "7" or "#ff8000". */
printable_text label_text(int64_t label);

/* Of the split's voxels that are not ignored, in percent. */
double class_share(const pleat_dataset_info *info, int64_t class);

/* Add their keys to a split's object, and to the whole report's. */
void add_split_keys(const pleat_dataset_info *info, json_t *object);
void add_report_keys(const pleat_dataset_info *info, json_t *object);
