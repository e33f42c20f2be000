#include "conv/tune_cache.h"

#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "base/save.h"
#include "conv/plan.h"

/* A file is this line, the key, and a line of the tuning's milliseconds and the variant's name.
 * Files of version 1 are passed over, because runs wrote them without being asked to tune. */
static const char first_line[] = "pleat-tuning 2\n";

tune_key tune_key_of(const conv_task *task, const char *algo, int64_t limit)
{
    static const char *const layouts[] = {"nhwc", "nchw", "lanes"};
    const char *precision = task->type == VALUES_BF16         ? "bf16-tensors"
                            : task->arithmetic == VALUES_BF16 ? "bf16"
                                                              : "fp32";
    const device_identity device = device_identify(&task->device);
    tune_key key;
    snprintf(key.chars, sizeof key.chars,
             "%s %s %s%s %s algo=%.48s limit=%" PRId64 " threads=%d isa=%s version=%s cpu=%s",
             conv_pass_name(task->pass), geometry_format(&task->geometry).chars,
             layouts[task->layout], task->packed_once ? " packed" : "", precision,
             algo ? algo : "auto", limit, device.threads, device.isa, PLEAT_VERSION, device.model);
    return key;
}

/* The file is named by the key's FNV-1a hash. False if there is no cache folder. */
static bool entry_path(const pleat_context *context, const tune_key *key, char path[PATH_MAX])
{
    const uint64_t hash = hash_bytes(HASH_START, key->chars, strlen(key->chars));
    return context->cache_dir[0] &&
           snprintf(path, PATH_MAX, "%s/%016" PRIx64, context->cache_dir, hash) < PATH_MAX;
}

static int budget_ms(const pleat_context *context)
{
    return (int)fmin(1e3 * context->tune_seconds, 1e9);
}

static bool find_in_context(pleat_context *context, const tune_key *key, char *name, size_t size)
{
    pthread_mutex_lock(&context->lock);
    const tuning_note *note = context->notes;
    while (note && strcmp(note->key, key->chars) != 0)
        note = note->next;
    if (note)
        snprintf(name, size, "%s", note->choice);
    pthread_mutex_unlock(&context->lock);
    return note;
}

static bool find_on_disk(const pleat_context *context, const tune_key *key, char *name, size_t size)
{
    char path[PATH_MAX], expected[sizeof first_line + sizeof key->chars], text[1024];
    FILE *file = entry_path(context, key, path) ? fopen(path, "re") : NULL;
    if (!file)
        return false;
    const size_t length = fread(text, 1, sizeof text, file);
    fclose(file);
    const size_t head =
        (size_t)snprintf(expected, sizeof expected, "%s%s\n", first_line, key->chars);
    if (length <= head || memcmp(text, expected, head) != 0 || text[length - 1] != '\n')
        return false;
    slice choice = {text + head, (int64_t)(length - head - 1)};
    int64_t spent;
    if (!slice_to_sizes(slice_cut(&choice, " "), &spent, 1) || spent < budget_ms(context) ||
        !choice.start)
        return false;
    snprintf(name, size, "%.*s", SLICE_ARGS(choice));
    return true;
}

bool tune_cache_find(pleat_context *context, const tune_key *key, char *name, size_t size)
{
    return find_in_context(context, key, name, size) || find_on_disk(context, key, name, size);
}

void tune_cache_store(pleat_context *context, const tune_key *key, const char *name)
{
    tuning_note *note = malloc(sizeof *note);
    if (!note)
        return;
    snprintf(note->key, sizeof note->key, "%s", key->chars);
    snprintf(note->choice, sizeof note->choice, "%s", name);
    pthread_mutex_lock(&context->lock);
    const bool first = !context->notes;
    note->next = context->notes;
    context->notes = note;
    pthread_mutex_unlock(&context->lock);

    char path[PATH_MAX], text[1024];
    if (!entry_path(context, key, path))
        return;
    make_parent_folders(path);
    const file_part part = {text, (size_t)snprintf(text, sizeof text, "%s%s\n%d %s\n", first_line,
                                                   key->chars, budget_ms(context), name)};
    pleat_error error;
    if (save_file(path, &part, 1, &error) != PLEAT_OK && first)
        context_notice(context,
                       "tuning results are not kept: %s; set PLEAT_CACHE_DIR to another folder",
                       error.message);
}
