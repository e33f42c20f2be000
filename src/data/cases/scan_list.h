/* Finding the scans in a folder, with nnU-Net's files for channels: NAME_0000, NAME_0001... */
#pragma once

#include "base/names.h"
#include "base/text.h"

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

/* Adds the files at any depth that pass for scans, until there are `most`. That includes formats
 * that pleat cannot read, so that it can say so. */
pleat_status find_scan_files(const char *folder, int64_t most, name_list *files,
                             pleat_error *error);

/* Sorts them so that a scan's files for channels follow one another, and drops gzipped copies. */
void order_scan_files(name_list *files);

/* A path without its ending, and one without a channel's number too. */
slice without_ending(const char *path);
slice without_channel(const char *path);

/* The ordered files from `first` on that differ only in a channel's number. 0 if it has none. */
int64_t count_channel_files(const name_list *files, int64_t first);

/* Refuses such files unless their numbers count from 0. */
pleat_status check_channel_files(char *const *files, int64_t count, pleat_error *error);
