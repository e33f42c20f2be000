/* Finding the scans in a folder, with nnU-Net's files for channels: NAME_0000, NAME_0001... */
#pragma once

#include "base/names.h"

typedef struct {
    name_list files; /* one, or one for each channel */
    char *name;      /* its path under the folder, with no ending and no channel's number */
} listed_scan;

/* Start from {0}. */
typedef struct {
    listed_scan *items;
    int64_t count;
} scan_list;

/* For prediction: the scan at `path`, or those at any depth under it, in order of name. Numbered
 * files are one scan if they have too few channels alone for a model of `channels`; a lone such
 * file brings its others. Call scan_list_free even on failure. */
pleat_status list_scans(const char *path, int64_t channels, scan_list *scans, pleat_error *error);
void scan_list_free(scan_list *scans);
