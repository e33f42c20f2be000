/* The small files that the jobs read. */
#pragma once

#include "harness.h"

/* A group fixture: enters a scratch folder, and writes them there. */
int write_fixtures(void **state);

/* A job that opens one of the data sets. If its path starts with a dot, bad files are skipped. */
pleat_status open_data(made_things *made, const char *path, pleat_error *error);
