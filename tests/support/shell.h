/* Running the CLI as scripts do. */
#pragma once

#include <jansson.h>

#include "support.h"

/* Of the last line that was run; `result` is standard output, if that is JSON. */
extern char *out, *err;
extern json_t *result;

/* Runs a shell line in which $P is the CLI, and returns its exit status. */
int shell(const char *line);
void succeed(const char *line);

double number(const json_t *object, const char *key);
const char *text(const json_t *object, const char *key);

/* Skips the test in a build without MPI. */
void need_mpi(void);

/* In place of leave_scratch_folder. */
int leave_shell_folder(void **state);
