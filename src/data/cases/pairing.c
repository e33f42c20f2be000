/* Names are compared ever more loosely, and only those that are still free go on to the next round.
 * A match must be the only one of its round, so no file is ever given to the wrong partner. */
#include "data/cases/pairing.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/memory.h"
#include "data/cases/scan_list.h"
#include "formats/class_name.h"
#include "formats/directory.h"

typedef enum {
    AS_WRITTEN, /* but for the ending */
    ANY_CASE,
    BARE,    /* with no word for a role, no punctuation, and no leading zeros */
    LOOSEST, /* and with no folders, no lone L or M, and no factor as in 0001x4 */
} likeness;

typedef struct {
    int64_t partner; /* the first of its files; -1 while there is none */
    int64_t files;   /* of the scan that it starts; 0 for a scan's later files */
    int64_t rival;   /* another of its side with the same name; or -1 */
    bool by_channels;
} file_match;

typedef struct {
    const char *folder;
    size_t root; /* the length of its path */
    name_list files;
    file_match *matches;
} side;

enum { SCANS, ANSWERS, SIDES };

typedef struct {
    const char *key;
    int side;
    int64_t first, files;
} candidate;

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool is_letter(char c)
{
    return ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || (unsigned char)c >= 0x80;
}

/* Takes the next run of letters or of digits; it is empty at the end. */
static slice next_run(slice *rest)
{
    const char *at = rest->start, *end = at + rest->length;
    while (at < end && !is_digit(*at) && !is_letter(*at))
        at++;
    const char *start = at;
    while (at < end && (is_digit(*start) ? is_digit(*at) : is_letter(*at)))
        at++;
    *rest = (slice){at, end - at};
    return (slice){start, at - start};
}

bool is_named_as_mask(const char *path)
{
    const char *name = path_last(path), *folder = name - (name > path);
    while (folder > path && folder[-1] != '/')
        folder--;
    if (is_listed((slice){folder, name - folder - (name > path)}, MASK_WORDS))
        return true;
    slice rest = without_ending(name);
    for (slice run = next_run(&rest); run.length > 0; run = next_run(&rest))
        if (is_listed(run, MASK_WORDS))
            return true;
    return false;
}

static path_text bare_name(const char *name, likeness how)
{
    path_text bare;
    size_t length = 0;
    slice rest = slice_of(how == LOOSEST ? path_last(name) : name);
    for (slice run = next_run(&rest); run.length > 0; run = next_run(&rest)) {
        if (how == LOOSEST && is_listed(run, "x") && rest.length == 1)
            break;
        if (is_listed(run, SCAN_WORDS " " MASK_WORDS " " DEGRADED_WORDS " " CLEAN_WORDS) ||
            (how == LOOSEST && is_listed(run, "l m")))
            continue;
        while (run.length > 1 && *run.start == '0')
            run = (slice){run.start + 1, run.length - 1};
        if (length + (size_t)run.length + 2 > sizeof bare.chars)
            break;
        memcpy(bare.chars + length, run.start, (size_t)run.length);
        length += (size_t)run.length;
        bare.chars[length++] = ' ';
    }
    bare.chars[length] = '\0';
    return bare;
}

static pleat_status add_key(name_list *keys, slice name, likeness how, pleat_error *error)
{
    path_text key;
    snprintf(key.chars, sizeof key.chars, "%.*s", (int)name.length, name.start);
    if (how >= BARE)
        key = bare_name(key.chars, how);
    return how == AS_WRITTEN || !is_utf8(key.chars) ? names_add(keys, key.chars, error)
                                                    : names_add_folded(keys, key.chars, error);
}

static bool are_free(const side *s, int64_t first, int64_t count)
{
    for (int64_t i = first; i < first + count; i++)
        if (s->matches[i].partner >= 0)
            return false;
    return true;
}

typedef struct {
    likeness how;
    bool by_channels; /* a scan is the files NAME_0000, NAME_0001..., and is called NAME */
} round_rule;

/* Adds a key and a candidate for each of a side's scans that is still free. */
static pleat_status add_candidates(const side *sides, int which, round_rule rule, name_list *keys,
                                   candidate *candidates, pleat_error *error)
{
    const side *s = &sides[which];
    const bool grouped = rule.by_channels && which == SCANS;
    for (int64_t i = 0, files; i < s->files.count; i += max64(files, 1)) {
        files = grouped ? count_channel_files(&s->files, i) : 1;
        if (files == 0 || !are_free(s, i, files))
            continue;
        const char *name = s->files.items[i] + s->root;
        TRY(add_key(keys, grouped ? without_channel(name) : without_ending(name), rule.how, error));
        candidates[keys->count - 1] = (candidate){keys->items[keys->count - 1], which, i, files};
    }
    return PLEAT_OK;
}

static int by_key(const void *left, const void *right)
{
    const candidate *a = left, *b = right;
    const int order = strcmp(a->key, b->key);
    return order                ? order
           : a->side != b->side ? a->side - b->side
                                : (a->first > b->first) - (a->first < b->first);
}

/* Of candidates with one key, the scans first. */
static void match_namesakes(side *sides, const candidate *c, int64_t count, bool by_channels)
{
    if (c->side == c[count - 1].side)
        return;
    if (count == 2) {
        for (int own = 0; own < SIDES; own++)
            for (int64_t i = 0; i < c[own].files; i++)
                sides[own].matches[c[own].first + i] =
                    (file_match){c[!own].first, i == 0 ? c[own].files : 0, -1, by_channels};
        return;
    }
    for (int64_t i = 1; i < count; i++) {
        file_match *matches = sides[c[i].side].matches;
        if (c[i].side == c[i - 1].side && matches[c[i].first].rival < 0) {
            matches[c[i].first].rival = c[i - 1].first;
            matches[c[i - 1].first].rival = c[i].first;
        }
    }
}

static pleat_status match_round(side *sides, round_rule rule, candidate *candidates,
                                pleat_error *error)
{
    name_list keys = {0};
    pleat_status status = PLEAT_OK;
    for (int which = 0; which < SIDES && status == PLEAT_OK; which++)
        status = add_candidates(sides, which, rule, &keys, candidates, error);
    const int64_t count = status == PLEAT_OK ? keys.count : 0;
    qsort(candidates, (size_t)count, sizeof *candidates, by_key);
    for (int64_t first = 0, end = 0; first < count; first = end) {
        while (end < count && strcmp(candidates[end].key, candidates[first].key) == 0)
            end++;
        match_namesakes(sides, candidates + first, end - first, rule.by_channels);
    }
    names_free(&keys);
    return status;
}

static pleat_status match_files(side *sides, pleat_error *error)
{
    static const round_rule rounds[] = {{AS_WRITTEN, false}, {AS_WRITTEN, true}, {ANY_CASE, false},
                                        {ANY_CASE, true},    {BARE, false},      {BARE, true},
                                        {LOOSEST, false},    {LOOSEST, true}};
    const int64_t count = sides[SCANS].files.count + sides[ANSWERS].files.count;
    candidate *candidates = memory_zeroed(count, sizeof *candidates);
    pleat_status status =
        candidates ? PLEAT_OK
                   : FAIL_MEMORY(error, count * (int64_t)sizeof *candidates, sides->folder);
    for (int i = 0; i < COUNT_OF(rounds) && status == PLEAT_OK; i++)
        status = match_round(sides, rounds[i], candidates, error);
    free(candidates);
    return status;
}

static pleat_status list_side(side *s, int which, bool is_shared, pleat_error *error)
{
    name_list *files = &s->files;
    s->root = strlen(path_join(s->folder, "").chars);
    TRY(find_scan_files(s->folder, INT64_MAX, files, error));
    int64_t kept = 0;
    for (int64_t i = 0; i < files->count; i++) {
        if (!is_shared || is_named_as_mask(files->items[i]) == (which == ANSWERS))
            files->items[kept++] = files->items[i];
        else
            free(files->items[i]);
    }
    files->count = kept;
    order_scan_files(files);
    if (!(s->matches = memory_zeroed(files->count, sizeof *s->matches)))
        return FAIL_MEMORY(error, files->count * (int64_t)sizeof *s->matches, s->folder);
    for (int64_t i = 0; i < files->count; i++)
        s->matches[i] = (file_match){-1, 0, -1, false};
    return PLEAT_OK;
}

/* Notes the files with no partner that have a rival, or those that have none. */
static pleat_status note_unmatched(const side *sides, bool with_rival, pleat_dataset *data,
                                   pleat_error *error)
{
    const char *const nouns[SIDES] = {"scan",
                                      data->cases->task == PLEAT_TASK_IMAGE ? "target" : "mask"};
    for (int which = 0; which < SIDES; which++) {
        const side *s = &sides[which];
        for (int64_t i = 0; i < s->files.count; i++) {
            const file_match match = s->matches[i];
            if (match.partner >= 0 || (match.rival >= 0) != with_rival)
                continue;
            pleat_error fault;
            if (with_rival)
                error_set(&fault, PLEAT_ERROR_DATA, "%s: %s has the name of the same %s",
                          s->files.items[i], s->files.items[match.rival] + s->root, nouns[!which]);
            else
                error_set(&fault, PLEAT_ERROR_DATA, "%s: no %s in %s has its name",
                          s->files.items[i], nouns[!which], sides[!which].folder);
            TRY(names_add(&data->skipped, fault.message, error));
        }
    }
    return PLEAT_OK;
}

static pleat_status add_pairs(const side *sides, pleat_dataset *data, pleat_error *error)
{
    const side *scans = &sides[SCANS];
    for (int64_t i = 0; i < scans->files.count; i++) {
        const file_match match = scans->matches[i];
        if (match.files == 0)
            continue;
        char *const *files = scans->files.items + i;
        pleat_error fault;
        if (match.by_channels && check_channel_files(files, match.files, &fault) != PLEAT_OK)
            TRY(names_add(&data->skipped, fault.message, error));
        else
            TRY(cases_add(data, files, match.files, sides[ANSWERS].files.items[match.partner],
                          error));
    }
    return PLEAT_OK;
}

static pleat_status pair_sides(side *sides, pleat_task task, pleat_dataset *data,
                               pleat_error *error)
{
    const bool is_shared = strcmp(sides[SCANS].folder, sides[ANSWERS].folder) == 0;
    for (int which = 0; which < SIDES; which++)
        TRY(list_side(&sides[which], which, is_shared, error));
    TRY(cases_create(data, task, sides[SCANS].files.count, error));
    TRY(match_files(sides, error));
    TRY(add_pairs(sides, data, error));
    TRY(note_unmatched(sides, true, data, error));
    TRY(note_unmatched(sides, false, data, error));
    const name_list *faults = &data->skipped;
    if (data->images.count == 0)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s, and no other file has a partner; give the two files of a case one name",
                    faults->count > 0 ? faults->items[0] : data->name);
    if (faults->count == 0 || data->options.skip_bad_files)
        return PLEAT_OK;
    sizes_text more = {""};
    if (faults->count > 1)
        snprintf(more.chars, sizeof more.chars, " ('pleat data' lists %" PRId64 " more)",
                 faults->count - 1);
    return FAIL(error, PLEAT_ERROR_DATA, "%s%s; rename or remove it, or pass --skip-bad-files",
                faults->items[0], more.chars);
}

pleat_status pair_files(const char *scans, const char *answers, pleat_task task,
                        pleat_dataset *data, pleat_error *error)
{
    side sides[SIDES] = {{.folder = scans}, {.folder = answers}};
    const pleat_status status = pair_sides(sides, task, data, error);
    for (int which = 0; which < SIDES; which++) {
        names_free(&sides[which].files);
        free(sides[which].matches);
    }
    return status;
}
