/* Checks that the ranks of a context were given the same job. All ranks make each call, and all get
 * the same answer. With one rank they succeed at once. */
#ifndef PLEAT_RANKS_H
#define PLEAT_RANKS_H

#include <pleat/model.h>

/* Fails with PLEAT_ERROR_ARGUMENT unless every rank gives the same text. The message has the
 * subject, such as "--lr", and the texts of two ranks that differ. */
PLEAT_API pleat_status pleat_ranks_check_same(pleat_context *context, const char *subject,
                                              const char *text, pleat_error *error);

/* Fails with PLEAT_ERROR_DATA unless every rank finds the same bytes at its `path`. Only copies are
 * read, and not a file that all share. Whatever is no regular file on any rank passes. The calls
 * that open models and data sets do this for their own files. */
PLEAT_API pleat_status pleat_ranks_check_file(pleat_context *context, const char *path,
                                              pleat_error *error);

/* Finds out, before long work, whether the ranks could save this model at `path`. Those that each
 * hold a part of it must share the folder. Changes nothing. */
PLEAT_API pleat_status pleat_ranks_check_save(pleat_context *context, const pleat_model *model,
                                              const char *path, pleat_error *error);

#endif
