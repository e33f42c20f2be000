/* Shared libraries that are looked for at run time. */
#pragma once

#include "base/error.h"

/* Opens the first of `files` that there is, and fills `table`, a struct of function pointers in the
 * order of `symbols`. Both lists end in NULL. Drivers leave threads and exit handlers behind, so a
 * library is never closed. */
pleat_status library_load(const char *const *files, const char *const *symbols, void *table,
                          pleat_error *error);

/* Opens the file `name`, if it is in the folder of the library that filled `table`. */
void library_load_beside(const void *table, const char *name);

/* For lists of F(result, name, parameters). */
#define LIBRARY_POINTER(result, name, parameters) result(*name) parameters; /* NOLINT */
#define LIBRARY_SYMBOL(result, name, parameters) #name,
#define LIBRARY_CONSTANT(name, value) OUR_##name = (value),
