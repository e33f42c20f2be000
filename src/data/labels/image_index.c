#include "data/labels/image_index.h"

#include "base/arith.h"
#include "base/memory.h"
#include "data/layouts/folder_names.h"
#include "data/sources/content_hash.h"
#include "formats/class_name.h"

enum {
    KEYED_FOLDERS = 5, /* files that differ only further up are not told apart */
    MOST_RANKED = 16   /* a cell that fits more files is ambiguous at once */
};

/* A bucket is sorted by name, then by each folder from the innermost on. */
typedef struct index_entry {
    uint64_t name;
    uint32_t folders[KEYED_FOLDERS]; /* 0 past the outermost */
    int32_t file;
} index_entry;

typedef struct {
    char chars[NAME_MAX + 1];
} name_text;

static name_text name_of(slice text)
{
    name_text name;
    const size_t length = (size_t)min64(text.length, NAME_MAX);
    memcpy(name.chars, text.start, length);
    name.chars[length] = '\0';
    return name;
}

static slice plain_number(slice text)
{
    int64_t digits = 0;
    while (digits < text.length && text.start[digits] >= '0' && text.start[digits] <= '9')
        digits++;
    const slice rest = {text.start + digits, text.length - digits};
    if (digits == 0 || (rest.length > 0 && !slice_equals(rest, ".0")))
        return text;
    while (digits > 1 && text.start[0] == '0') {
        text.start++;
        digits--;
    }
    return (slice){text.start, digits};
}

uint64_t loose_key(slice text)
{
    text = plain_number(text);
    name_text name = name_of(text);
    bool is_ascii = true;
    for (char *c = name.chars; *c; c++) {
        is_ascii &= (uint8_t)*c < 0x80;
        *c = (char)(*c >= 'A' && *c <= 'Z' ? *c - 'A' + 'a' : *c);
    }
    name_list folded = {0};
    const bool is_folded = !is_ascii && names_add_folded(&folded, name.chars, NULL) == PLEAT_OK;
    const char *key = is_folded ? folded.items[0] : name.chars;
    const uint64_t hash = hash_content(0, key, strlen(key));
    names_free(&folded);
    return hash;
}

stored_split split_of_words(slice name)
{
    const name_text text = name_of(name);
    const char *rest = text.chars;
    stored_split found = STORED_SPLITS;
    for (slice word = next_name_word(&rest); word.start; word = next_name_word(&rest)) {
        const stored_split split = split_of_name(name_of(word).chars);
        if (split != STORED_SPLITS && found != STORED_SPLITS && split != found)
            return STORED_SPLITS;
        found = split == STORED_SPLITS ? found : split;
    }
    return found;
}

/* Takes the last name off a path, which may have been written on Windows. */
static slice cut_last(slice *path)
{
    int64_t at = path->length;
    while (at > 0 && path->start[at - 1] != '/' && path->start[at - 1] != '\\')
        at--;
    const slice last = {path->start + at, path->length - at};
    path->length = max64(at - 1, 0);
    return last;
}

static bool are_equal(slice a, slice b)
{
    return a.length == b.length && memcmp(a.start, b.start, (size_t)a.length) == 0;
}

static slice folder_of(const image_index *index, int64_t file)
{
    slice path = slice_of(image_index_path(index, file));
    cut_last(&path);
    return path;
}

/* A folder inside one of its own name counts once. */
static void key_folders(slice path, uint32_t folders[static KEYED_FOLDERS])
{
    int count = 0;
    while (path.length > 0 && count < KEYED_FOLDERS) {
        const slice name = cut_last(&path);
        const uint32_t key = (uint32_t)loose_key(name) | 1U << 31;
        if (name.length > 0 && !slice_equals(name, ".") && !slice_equals(name, "..") &&
            (count == 0 || key != folders[count - 1]))
            folders[count++] = key;
    }
    while (count < KEYED_FOLDERS)
        folders[count++] = 0;
}

typedef struct {
    stored_split split; /* the outermost that is told */
    bool holds_masks, may_be_class;
} folder_facts;

static folder_facts facts_of(slice path)
{
    folder_facts facts = {.split = STORED_SPLITS};
    while (path.length > 0) {
        const slice name = cut_last(&path);
        const stored_split split = split_of_words(name);
        const int roles = folder_roles(name_of(name).chars);
        facts.split = split == STORED_SPLITS ? facts.split : split;
        facts.holds_masks |=
            roles & ROLE_ANNOTATION || (roles && has_word(name_of(name).chars, "hr"));
        facts.may_be_class |= !(roles & (ROLE_NO_CLASS | ROLE_PIECE | ROLE_TRAINING));
    }
    return facts;
}

pleat_status image_index_list(const char *root, image_index *index, pleat_error *error)
{
    *index = (image_index){.root = root, .root_length = strlen(path_join(root, "").chars)};
    TRY(directory_find_images(root, INT32_MAX, &index->files, error));
    const int64_t count = index->files.count;
    if (!(index->splits = memory_zeroed(count + 1, 1)))
        return FAIL_MEMORY(error, count, root);
    folder_facts facts = {0};
    int64_t class_folders = 0;
    bool has_training = false;
    for (int64_t i = 0; i < count; i++) {
        if (i == 0 || !are_equal(folder_of(index, i), folder_of(index, i - 1))) {
            facts = facts_of(folder_of(index, i));
            class_folders += facts.may_be_class;
            index->has_masks |= facts.holds_masks;
            has_training |= facts.split == STORED_TRAIN;
        }
        index->splits[i] = (uint8_t)facts.split;
    }
    index->may_have_classes = class_folders > 1;
    if (!has_training) /* then valid/ and test_tube/ are no splits */
        memset(index->splits, STORED_SPLITS, (size_t)count);
    return PLEAT_OK;
}

static uint64_t key_of_file(const image_index *index, int64_t file)
{
    slice path = slice_of(image_index_path(index, file));
    return loose_key(without_image_ending(cut_last(&path)));
}

static int64_t bucket_of(const image_index *index, uint64_t key)
{
    return (int64_t)(key >> (64 - index->bucket_bits));
}

static range bucket_range(const image_index *index, int64_t bucket)
{
    return (range){bucket > 0 ? index->bucket_ends[bucket - 1] : 0, index->bucket_ends[bucket]};
}

/* Level 0 is the name, and the folders follow. */
static uint64_t key_at(const index_entry *entry, int level)
{
    return level == 0 ? entry->name : entry->folders[level - 1];
}

static int by_keys(const void *left, const void *right)
{
    const index_entry *a = left, *b = right;
    for (int level = 0; level <= KEYED_FOLDERS; level++)
        if (key_at(a, level) != key_at(b, level))
            return key_at(a, level) < key_at(b, level) ? -1 : 1;
    return a->file - b->file;
}

/* A counting sort: `bucket_ends` first holds where each bucket starts. The keys are made
 * beforehand, which keeps these loops short enough for their cache misses to overlap. */
static void fill_buckets(image_index *index, const uint64_t *keys, int64_t buckets)
{
    const int64_t count = index->files.count;
    int32_t *ends = index->bucket_ends;
    for (int64_t i = 0; i < count; i++)
        ends[bucket_of(index, keys[i]) + 1]++;
    for (int64_t i = 0; i < buckets; i++)
        ends[i + 1] += ends[i];
    slice folder = {0};
    for (index_entry entry = {0}; entry.file < count; entry.file++) {
        const slice before = folder;
        folder = folder_of(index, entry.file);
        if (entry.file == 0 || !are_equal(folder, before))
            key_folders(folder, entry.folders);
        entry.name = keys[entry.file];
        index->entries[ends[bucket_of(index, entry.name)]++] = entry;
    }
    for (int64_t i = 0; i < buckets; i++) {
        const range bucket = bucket_range(index, i);
        qsort(index->entries + bucket.first, (size_t)range_size(bucket), sizeof(index_entry),
              by_keys);
    }
}

pleat_status image_index_begin_lookups(image_index *index, pleat_error *error)
{
    const int64_t count = index->files.count;
    for (index->bucket_bits = 1; (int64_t)2 << index->bucket_bits < count;)
        index->bucket_bits++;
    const int64_t buckets = (int64_t)1 << index->bucket_bits;
    index->bucket_ends = memory_zeroed(buckets + 1, sizeof *index->bucket_ends);
    index->entries = memory_zeroed(count + 1, sizeof *index->entries);
    uint64_t *keys =
        index->bucket_ends && index->entries ? memory_zeroed(count + 1, sizeof *keys) : NULL;
    if (!keys)
        return FAIL_MEMORY(error, count * (int64_t)sizeof *index->entries, index->root);
    for (int64_t i = 0; i < count; i++)
        keys[i] = key_of_file(index, i);
    fill_buckets(index, keys, buckets);
    free(keys);
    return PLEAT_OK;
}

void image_index_end_lookups(image_index *index)
{
    free(index->entries);
    free(index->bucket_ends);
    index->entries = NULL;
    index->bucket_ends = NULL;
}

void image_index_free(image_index *index)
{
    image_index_end_lookups(index);
    names_free(&index->files);
    free(index->splits);
    *index = (image_index){0};
}

/* The first entry whose key at this level is over `key`, or with `inclusive` at least that. */
static int64_t first_from(const image_index *index, range among, int level, uint64_t key,
                          bool inclusive)
{
    while (among.first < among.end) {
        const int64_t middle = (among.first + among.end) / 2;
        const uint64_t there = key_at(&index->entries[middle], level);
        if (there > key || (inclusive && there == key))
            among.end = middle;
        else
            among.first = middle + 1;
    }
    return among.first;
}

static range narrow(const image_index *index, range among, int level, uint64_t key)
{
    return (range){first_from(index, among, level, key, true),
                   first_from(index, among, level, key, false)};
}

/* The files whose folders agree with the cell's as far as both go, and of those the furthest. */
static range narrow_by_folders(const image_index *index, range among, slice path)
{
    uint32_t folders[KEYED_FOLDERS];
    key_folders(path, folders);
    range shorter = {0};
    for (int i = 0; i < KEYED_FOLDERS && folders[i] && range_size(among) > 0; i++) {
        const range ended = narrow(index, among, i + 1, 0);
        shorter = range_size(ended) > 0 ? ended : shorter;
        among = narrow(index, among, i + 1, folders[i]);
    }
    return range_size(among) > 0 ? among : shorter;
}

static closeness closeness_of(const image_index *index, int64_t file, slice name)
{
    const slice own = slice_of(path_last(index->files.items[file]));
    return are_equal(own, name)                         ? MATCH_NAME
           : are_equal(without_image_ending(own), name) ? MATCH_STEM
                                                        : MATCH_LOOSE;
}

static bool row_names_folder(const csv_row *row, slice folder)
{
    const slice last = cut_last(&folder);
    for (int64_t i = 0; row && i < row->count && last.length > 0; i++)
        if (are_equal(row->fields[i], last))
            return true;
    return false;
}

/* Higher for a likelier file. Each criterion outweighs all that follow it. */
static int rank_of(const image_index *index, int64_t file, const image_query *query, slice name)
{
    const slice folder = folder_of(index, file);
    const int criteria[] = {
        index->splits[file] == query->split ? 2 : index->splits[file] == STORED_SPLITS,
        query->table_folder.length > 0 && strncmp(folder.start, query->table_folder.start,
                                                  (size_t)query->table_folder.length) == 0,
        row_names_folder(query->row, folder),
        (int)closeness_of(index, file, name),
        slice_equals(query->cell, folder.start),
        !index->has_masks || !facts_of(folder).holds_masks};
    int rank = 0;
    for (int i = 0; i < COUNT_OF(criteria); i++)
        rank = 4 * rank + criteria[i];
    return rank;
}

/* Downloads often hold the same folder twice. */
static bool are_copies(const image_index *index, int64_t a, int64_t b)
{
    uint64_t first, second;
    return fingerprint_file(index->files.items[a], &first, NULL) == PLEAT_OK &&
           fingerprint_file(index->files.items[b], &second, NULL) == PLEAT_OK && first == second;
}

static void choose(const image_index *index, range among, const image_query *query, slice name,
                   image_match *match)
{
    int ranks[MOST_RANKED], best = -1;
    for (int64_t i = among.first; i < among.end; i++) {
        const int32_t file = index->entries[i].file;
        const int rank = ranks[i - among.first] = rank_of(index, file, query, name);
        if (rank > best || (rank == best && file < match->file))
            match->file = file;
        best = rank > best ? rank : best;
    }
    for (int64_t i = among.first; i < among.end; i++) {
        const int32_t file = index->entries[i].file;
        match->repeats_in_splits |= index->splits[file] != index->splits[match->file];
        if (file != match->file && ranks[i - among.first] == best && query->row &&
            !are_copies(index, file, match->file))
            match->rival = file;
    }
}

image_match image_index_find(const image_index *index, const image_query *query)
{
    slice path = query->cell;
    const slice name = cut_last(&path);
    const uint64_t key = loose_key(without_image_ending(name));
    range among = narrow(index, bucket_range(index, bucket_of(index, key)), 0, key);
    if (path.length > 0 && !query->ignores_folders)
        among = narrow_by_folders(index, among, path);
    image_match match = {.rival = -1};
    if (range_size(among) == 0 || name.length == 0)
        return match;
    match.file = index->entries[among.first].file;
    if (range_size(among) > MOST_RANKED)
        match.rival = index->entries[among.first + 1].file;
    else if (range_size(among) > 1)
        choose(index, among, query, name, &match);
    match.closeness = closeness_of(index, match.file, name);
    return match;
}
