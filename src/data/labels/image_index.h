/* The image files under a folder, and which of them a table's cell names. A cell may leave out the
 * ending and any leading folders, or begin with folders of another machine. */
#pragma once

#include "data/layouts/survey.h"
#include "formats/csv.h"

/* Start from {0}. */
typedef struct {
    const char *root;
    size_t root_length;    /* of the paths, up to their first folder inside the root */
    name_list files;       /* sorted */
    uint8_t *splits;       /* each file's stored_split by its folders, or STORED_SPLITS */
    bool has_masks;        /* some folder is named as those of masks or targets are */
    bool may_have_classes; /* several folders have names that could be those of classes */
    /* For looking up: entries in buckets, by the first bits of their names' keys. */
    struct index_entry *entries;
    int32_t *bucket_ends;
    int bucket_bits;
} image_index;

/* Lists the files. `root` must outlive the index. Call image_index_free even on failure. */
pleat_status image_index_list(const char *root, image_index *index, pleat_error *error);

/* image_index_find works between these two. */
pleat_status image_index_begin_lookups(image_index *index, pleat_error *error);
void image_index_end_lookups(image_index *index);
void image_index_free(image_index *index);

static inline const char *image_index_path(const image_index *index, int64_t file)
{
    return index->files.items[file] + index->root_length;
}

typedef enum {
    MATCH_NONE,
    MATCH_LOOSE, /* but for letter case, accents' spelling, leading zeros or another ending */
    MATCH_STEM,  /* the name without its ending */
    MATCH_NAME
} closeness;

/* The rest only chooses among several files that fit the cell. */
typedef struct {
    slice cell;
    bool ignores_folders;
    stored_split split;
    slice table_folder; /* inside the root, with its last slash */
    const csv_row *row; /* another cell may name the folder. With NULL, ties give no rival */
} image_query;

typedef struct {
    closeness closeness;
    int32_t file, rival;    /* the second is another image that fits as well, or -1 */
    bool repeats_in_splits; /* the folder of another split has such a name too */
} image_match;

image_match image_index_find(const image_index *index, const image_query *query);

/* The same for texts that differ in letter case or accents' spelling, and for 7, 007 and 7.0. */
uint64_t loose_key(slice text);

/* The split that one word of a name tells, as in trainLabels or test1; else STORED_SPLITS. */
stored_split split_of_words(slice name);
