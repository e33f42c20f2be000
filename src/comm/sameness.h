/* Finding out how ranks differ, before they work. Every call is collective. */
#pragma once

#include "base/names.h"
#include "comm/comm.h"

/* Rank 0's text, and that of the first rank that has another. Long ones are cut. */
typedef struct {
    int rank; /* 0 if all have the same */
    char leaders[400], others[400];
} text_difference;

text_difference comm_find_difference(const comm *group, const char *text);

/* Fails with PLEAT_ERROR_ARGUMENT, and says who has what. */
pleat_status comm_check_same(const comm *group, const char *subject, const char *text,
                             pleat_error *error);
pleat_status comm_check_same_number(const comm *group, const char *subject, double value,
                                    pleat_error *error);

/* The ranks of this host for which `path` leads to the same file or folder as for this one. A rank
 * that gives NULL, or finds nothing there, is alone. Call comm_free. */
comm comm_split_by_file(const comm *world, const char *path);

/* Fails with PLEAT_ERROR_DATA unless all ranks list files of the same names and contents. Names
 * count from the end of `root`, which is a file or the folder above them, and may differ. */
pleat_status comm_check_same_files(const comm *world, const char *root, const name_list *files,
                                   pleat_error *error);

/* The same for one file, under any name. */
pleat_status comm_check_same_file(const comm *world, const char *path, pleat_error *error);
