/* Remembering the tuner's choices, in the context and on disk. Each choice is a file of its own,
 * replaced by renaming, so processes share the folder without locks. Only a variant's name is
 * stored, so a damaged file can cost a new tuning but never a wrong result. */
#pragma once

#include "backend/context.h"
#include "conv/types.h"

typedef struct {
    char chars[sizeof((tuning_note *)0)->key];
} tune_key;

/* Everything that the choice of a plan with this task depends on, as one line of text. */
tune_key tune_key_of(const conv_task *task, const char *algo, int64_t limit);

/* A choice that was made in less time than the context allows does not count. */
bool tune_cache_find(pleat_context *context, const tune_key *key, char *name, size_t size);

/* Failing to write is not an error; the context says so once. */
void tune_cache_store(pleat_context *context, const tune_key *key, const char *name);
