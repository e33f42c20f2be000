/* A *label table* is a CSV file with a row for each image file. Opening one finds its delimiter,
 * its header and its column of files, by what its cells name. */
#pragma once

#include <pleat/data.h>

#include <string.h>

#include "data/labels/image_index.h"
#include "formats/csv.h"

#define NOT_A_COLUMN (-1)

/* Start from {0}. */
typedef struct {
    csv_file csv; /* at its first row of data, once it is open */
    csv_row row;
    name_list names;   /* of the columns; their numbers from 1, if there is no header */
    slice header;      /* its whole text; empty if there is none */
    bool *names_files; /* for each column */
    int64_t file;      /* NOT_A_COLUMN if no column names these images */
    image_query query; /* for its rows, but for the cell */
} label_table;

/* `path` must outlive the table. Call table_close even on failure. */
pleat_status table_open(const char *path, const image_index *index,
                        const pleat_dataset_options *options, label_table *table,
                        pleat_error *error);
void table_close(label_table *table);

static inline slice cell_of(const csv_row *row, int64_t column)
{
    return column >= 0 && column < row->count ? row->fields[column] : (slice){"", 0};
}

/* The column of this name or number, or NOT_A_COLUMN. Letter case and punctuation do not count,
 * unless they alone tell two apart. */
int64_t table_find_column(const label_table *table, slice name);

/* The same, or a refusal that names `flag` and lists the columns. */
pleat_status table_need_column(const label_table *table, slice name, const char *flag,
                               int64_t *column, pleat_error *error);

typedef struct {
    char chars[400];
} columns_text;

/* As "'id', 'dx', 'age'"; only the start of a long list. */
columns_text format_columns(const name_list *names);

/* Whether any word of a column's name is among `words`; and whether its letters, run together, are.
 */
bool name_has_word(const char *name, const char *words);
bool name_is_among(const char *name, const char *words);

#define LABEL_COLUMN_NAMES "label labels class classes target targets category categories tag tags"

/* Files that were joined repeat their header, and text from a README has its fences and rules. */
static inline bool table_row_is_filler(const label_table *table)
{
    const slice header = table->header, text = table->row.text;
    return strncmp(text.start, "```", 3) == 0 || strncmp(text.start, "---|---", 7) == 0 ||
           (header.length == text.length &&
            memcmp(header.start, text.start, (size_t)text.length) == 0);
}
