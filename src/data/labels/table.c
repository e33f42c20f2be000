#include "data/labels/table.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/content_hash.h"
#include "base/memory.h"
#include "data/layouts/folder_names.h"

#define FILE_COLUMN_WORDS                                                                       \
    "file files filename filenames fname filepath filepaths path paths image images img photo " \
    "picture imageid imagename imagepath"
#define ID_COLUMN_WORDS "id ids name uid uuid key"

enum {
    MOST_TALLIED = 4096,      /* columns */
    SAMPLED_ROWS = 256,       /* or, in a longer search, hits */
    SEARCHED_CELLS = 1 << 20, /* of a table that lists far more images than there are */
    HEADER_ROWS = 64,         /* that titles and a header may take */
    WIDE = 64,                /* so many columns are likelier pixels than labels */
    FILE_BITS = 1024
};

bool name_has_word(const char *name, const char *words)
{
    for (slice word = next_name_word(&name); word.start; word = next_name_word(&name))
        if (is_listed(word, words))
            return true;
    return false;
}

typedef struct {
    char chars[256];
} bare_name;

static bare_name without_punctuation(slice name)
{
    bare_name bare;
    size_t length = 0;
    for (int64_t i = 0; i < name.length && length + 1 < sizeof bare.chars; i++)
        if (!strchr(" _-.#", name.start[i]))
            bare.chars[length++] = name.start[i];
    bare.chars[length] = '\0';
    return bare;
}

bool name_is_among(const char *name, const char *words)
{
    return is_among(without_punctuation(slice_of(name)).chars, words);
}

int64_t table_find_column(const label_table *table, slice name)
{
    const name_list *names = &table->names;
    for (int64_t i = 0; i < names->count; i++)
        if (slice_equals(name, names->items[i]))
            return i;
    const uint64_t key = loose_key(slice_of(without_punctuation(name).chars));
    for (int64_t i = 0; i < names->count && name.length > 0; i++)
        if (loose_key(slice_of(without_punctuation(slice_of(names->items[i])).chars)) == key)
            return i;
    int64_t number;
    return slice_to_sizes(name, &number, 1) && number <= names->count ? number - 1 : NOT_A_COLUMN;
}

columns_text format_columns(const name_list *names)
{
    enum { LONGEST = 64 };
    columns_text text = {""};
    size_t length = 0;
    int64_t shown = 0;
    for (; shown < names->count && length + LONGEST < sizeof text.chars - LONGEST; shown++)
        length += (size_t)snprintf(text.chars + length, LONGEST, "%s'%.56s'", shown ? ", " : "",
                                   names->items[shown]);
    if (shown < names->count)
        snprintf(text.chars + length, LONGEST, " and %" PRId64 " more", names->count - shown);
    return text;
}

pleat_status table_need_column(const label_table *table, slice name, const char *flag,
                               int64_t *column, pleat_error *error)
{
    *column = table_find_column(table, slice_trim(name));
    if (*column != NOT_A_COLUMN)
        return PLEAT_OK;
    return FAIL(error, PLEAT_ERROR_ARGUMENT, "%s has no column '%.*s' for %s; %s are %s",
                table->csv.path, SLICE_ARGS(name), flag,
                table->header.length > 0 ? "its columns" : "it has no header, so its columns",
                format_columns(&table->names).chars);
}

/* How well the first cells of a column name images. */
typedef struct {
    int64_t hits, exact, with_ending;
    int64_t first_line;             /* with a hit */
    uint64_t files[FILE_BITS / 64]; /* a bit for each, by its number modulo FILE_BITS */
    uint64_t sequence;              /* a hash of the files in their order */
} column_tally;

/* One way to read the table. */
typedef struct {
    char delimiter;
    bool ignores_folders;
    int64_t rows, columns;
    int64_t most_hits, most_files; /* of any column */
    column_tally *tallies;
} attempt;

static int64_t distinct_files(const column_tally *tally)
{
    int64_t count = 0;
    for (int i = 0; i < COUNT_OF(tally->files); i++)
        count += __builtin_popcountll(tally->files[i]);
    return count;
}

static pleat_status tally_row(const label_table *table, const image_index *index, attempt *a,
                              pleat_error *error)
{
    const int64_t columns = min64(table->row.count, MOST_TALLIED);
    if (columns > a->columns) {
        column_tally *grown = realloc(a->tallies, (size_t)columns * sizeof *grown);
        if (!grown)
            return FAIL_MEMORY(error, columns * (int64_t)sizeof *grown, table->csv.path);
        memset(grown + a->columns, 0, (size_t)(columns - a->columns) * sizeof *grown);
        a->tallies = grown;
        a->columns = columns;
    }
    image_query query = table->query;
    query.ignores_folders = a->ignores_folders;
    for (int64_t i = 0; i < columns; i++) {
        query.cell = table->row.fields[i];
        const image_match match = image_index_find(index, &query);
        if (match.closeness == MATCH_NONE)
            continue;
        column_tally *tally = &a->tallies[i];
        const uint64_t bit = hash_word(0, (uint64_t)match.file) >> 32;
        const int64_t place =
            index->files.count <= FILE_BITS ? match.file : (int64_t)(bit % FILE_BITS);
        tally->first_line = tally->hits++ == 0 ? table->row.line : tally->first_line;
        tally->exact += match.closeness > MATCH_LOOSE;
        tally->with_ending += without_image_ending(query.cell).length < query.cell.length;
        tally->files[place / 64] |= (uint64_t)1 << place % 64;
        tally->sequence = hash_word(tally->sequence, (uint64_t)match.file + 1);
        if (tally->hits > a->most_hits || distinct_files(tally) > a->most_files) {
            a->most_hits = max64(a->most_hits, tally->hits);
            a->most_files = max64(a->most_files, distinct_files(tally));
        }
    }
    a->rows++;
    return PLEAT_OK;
}

/* A row that cannot be read ends the sample: the delimiter may be a wrong one. */
static pleat_status take_sample(label_table *table, const image_index *index, bool searches,
                                attempt *a, pleat_error *error)
{
    csv_file csv = table->csv;
    csv.delimiter = a->delimiter;
    for (int64_t cells = 0; cells < SEARCHED_CELLS &&
                            (searches ? a->most_files < SAMPLED_ROWS / 2 : a->rows < SAMPLED_ROWS);
         cells += table->row.count) {
        const pleat_status status = csv_next_row(&csv, &table->row, error);
        if (status != PLEAT_OK || table->row.count == 0)
            return status == PLEAT_ERROR_MEMORY ? status : PLEAT_OK;
        TRY(tally_row(table, index, a, error));
    }
    return PLEAT_OK;
}

/* A good share of the rows name an image of their own, or most images are named. */
static bool is_convincing(const attempt *a, const image_index *index)
{
    return a->most_files > 0 && (4 * a->most_files >= a->rows ||
                                 2 * a->most_files >= min64(index->files.count, SAMPLED_ROWS));
}

/* Labels such as cat|dog|fox can outnumber the true delimiters, so each is tried. A path's folders
 * are ignored only if none fits, as after a folder was renamed. */
static pleat_status find_best_attempt(label_table *table, const image_index *index, attempt *best,
                                      pleat_error *error)
{
    const size_t head = (size_t)min64(table->csv.end - table->csv.next, 64 * KIB);
    for (int round = 0; round < 4 && !is_convincing(best, index); round++) {
        for (const char *delimiter = ",\t;| "; *delimiter; delimiter++) {
            attempt a = {.delimiter = *delimiter, .ignores_folders = round >= 2};
            if ((*delimiter != ',' && !memchr(table->csv.next, *delimiter, head)) ||
                (a.ignores_folders && !memchr(table->csv.next, '/', head) &&
                 !memchr(table->csv.next, '\\', head)))
                continue;
            const pleat_status status = take_sample(table, index, round % 2, &a, error);
            /* Under a wrong delimiter, a whole row can end in a file's name. */
            const bool is_better = a.most_files > best->most_files ||
                                   (a.most_files == best->most_files && best->columns < 2);
            free(is_better ? best->tallies : a.tallies);
            *best = is_better ? a : *best;
            TRY(status);
        }
    }
    return PLEAT_OK;
}

static bool is_candidate(const attempt *a, int64_t column)
{
    return column < a->columns && 2 * distinct_files(&a->tallies[column]) > a->most_files;
}

static bool could_be_name_of_image(slice cell)
{
    for (int64_t i = 0; i < cell.length; i++)
        if (cell.start[i] >= '0' && cell.start[i] <= '9')
            return true;
    return without_image_ending(cell).length < cell.length;
}

/* 0 for a row that is no header, and higher the more of its cells are names that headers have. */
static int64_t header_score(const csv_row *row, int64_t file, const pleat_dataset_options *options)
{
    if (could_be_name_of_image(cell_of(row, file)) &&
        !(options->file_column && slice_equals(cell_of(row, file), options->file_column)))
        return 0;
    int64_t known = 0;
    for (int64_t i = 0; i < row->count; i++) {
        char name[96];
        snprintf(name, sizeof name, "%.*s", SLICE_ARGS(row->fields[i]));
        known += name_has_word(name, FILE_COLUMN_WORDS " " ID_COLUMN_WORDS " " LABEL_COLUMN_NAMES);
    }
    const bool is_title = row->count < 2 || row->text.start[0] == '#';
    return row->count < 2 ? known > 0 : is_title && known < 2 ? 0 : 1 + row->count + 2 * known;
}

static pleat_status add_name(label_table *table, slice name, pleat_error *error)
{
    char text[MAX_LABEL_BYTES + 1];
    if (table->names.count == 0 && name.length > 0 && name.start[0] == '#') /* as NumPy writes */
        name = slice_trim((slice){name.start + 1, name.length - 1});
    snprintf(text, sizeof text, "%.*s", (int)min64(name.length, MAX_LABEL_BYTES), name.start);
    return names_add(&table->names, text, error);
}

/* Leaves the table at the row after its header, or else at the first that is no title. */
static pleat_status pass_header(label_table *table, const attempt *a,
                                const pleat_dataset_options *options, pleat_error *error)
{
    int64_t file = 0, best = 0, width = 0;
    for (int64_t i = 0; i < a->columns; i++)
        if (distinct_files(&a->tallies[i]) > distinct_files(&a->tallies[file]))
            file = i;
    csv_file csv = table->csv, data = {0}, header = {0};
    for (int rows = 0; rows < HEADER_ROWS; rows++) {
        const csv_file before = csv;
        TRY(csv_next_row(&csv, &table->row, error));
        const bool is_hit = table->row.line >= a->tallies[file].first_line;
        const int64_t score = is_hit ? 0 : header_score(&table->row, file, options);
        if (score > best) {
            best = score;
            header = before;
        }
        if (!data.path && (is_hit || (table->row.count > 1 && table->row.text.start[0] != '#')))
            data = before;
        width = table->row.count;
        if (is_hit || table->row.count == 0)
            break;
    }
    table->csv = header.path ? header : data.path ? data : table->csv;
    if (!header.path) {
        for (int64_t i = 0; i < max64(a->columns, width); i++)
            TRY(add_name(table, slice_of(format_sizes(&(int64_t){i + 1}, 1).chars), error));
        return PLEAT_OK;
    }
    TRY(csv_next_row(&table->csv, &table->row, error));
    table->header = table->row.text;
    /* R, and CelebA's lists, give the first column no name. */
    if (a->delimiter == ' ' && file == 0 && width == table->row.count + 1)
        TRY(add_name(table, slice_of("file"), error));
    for (int64_t i = 0; i < table->row.count; i++)
        TRY(add_name(table, table->row.fields[i], error));
    /* A header may end in cells that are empty. */
    while (table->names.count <= file)
        TRY(add_name(table, slice_of(""), error));
    return PLEAT_OK;
}

/* 0 for a column whose cells name images only by chance, as row numbers and ages may. */
static int likelihood(const label_table *table, const attempt *a, int64_t column,
                      bool some_column_is_named)
{
    const char *name = table->names.items[column];
    const column_tally *tally = &a->tallies[column];
    const bool has_endings = 2 * tally->with_ending > tally->hits,
               is_named = name_has_word(name, FILE_COLUMN_WORDS),
               is_id = name_has_word(name, ID_COLUMN_WORDS);
    if (!has_endings && !is_named &&
        (name_has_word(name, LABEL_COLUMN_NAMES) || (!is_id && table->names.count > WIDE) ||
         (some_column_is_named && !is_id)))
        return 0;
    const bool counts_rows = !name[0] || name_has_word(name, "unnamed index idx");
    return 1 + 16 * has_endings + 8 * is_named + 4 * is_id + 2 * (tally->exact == tally->hits) +
           !counts_rows;
}

static pleat_status choose_file_column(label_table *table, const attempt *a, pleat_error *error)
{
    bool some_column_is_named = false;
    for (int64_t i = 0; i < table->names.count; i++)
        some_column_is_named |= name_is_among(table->names.items[i], FILE_COLUMN_WORDS);
    int best = 0;
    int64_t rival = NOT_A_COLUMN;
    for (int64_t i = 0; i < table->names.count; i++) {
        const int own = is_candidate(a, i) ? likelihood(table, a, i, some_column_is_named) : 0;
        if (own > best) {
            table->file = i;
            rival = NOT_A_COLUMN;
            best = own;
        } else if (own > 0 && own == best &&
                   a->tallies[i].sequence != a->tallies[table->file].sequence) {
            /* In a list with no header, the names come first. */
            rival = table->header.length > 0 || table->file > 0 ? i : rival;
        }
    }
    if (rival == NOT_A_COLUMN)
        return PLEAT_OK;
    return FAIL(error, PLEAT_ERROR_DATA,
                "%s: both column '%s' and column '%s' name images; pass --file-column with the one "
                "that the labels are of",
                table->csv.path, table->names.items[table->file], table->names.items[rival]);
}

static pleat_status settle(label_table *table, const image_index *index, const attempt *a,
                           const pleat_dataset_options *options, pleat_error *error)
{
    if (!is_convincing(a, index) && (a->most_files == 0 || !options->labels))
        return PLEAT_OK;
    table->csv.delimiter = a->delimiter;
    table->query.ignores_folders = a->ignores_folders;
    TRY(pass_header(table, a, options, error));
    if (!(table->names_files = memory_zeroed(table->names.count, sizeof(bool))))
        return FAIL_MEMORY(error, table->names.count, table->csv.path);
    TRY(options->file_column ? table_need_column(table, slice_of(options->file_column),
                                                 "--file-column", &table->file, error)
                             : choose_file_column(table, a, error));
    for (int64_t i = 0; i < table->names.count && table->file != NOT_A_COLUMN; i++)
        table->names_files[i] =
            i == table->file ||
            (max64(i, table->file) < a->columns && a->tallies[i].with_ending > 0 &&
             a->tallies[i].sequence == a->tallies[table->file].sequence);
    return PLEAT_OK;
}

pleat_status table_open(const char *path, const image_index *index,
                        const pleat_dataset_options *options, label_table *table,
                        pleat_error *error)
{
    *table = (label_table){.file = NOT_A_COLUMN,
                           .query.split = split_of_words(slice_of(path_last(path)))};
    if (strncmp(path, index->files.items[0], index->root_length) == 0) {
        const char *inside = path + index->root_length;
        table->query.table_folder = (slice){inside, path_last(inside) - inside};
    }
    for (slice rest = table->query.table_folder; rest.start && table->query.split == STORED_SPLITS;)
        table->query.split = split_of_words(slice_cut(&rest, "/"));
    TRY(csv_open(path, &table->csv, error));
    attempt best = {0};
    pleat_status status = find_best_attempt(table, index, &best, error);
    if (status == PLEAT_OK)
        status = settle(table, index, &best, options, error);
    free(best.tallies);
    return status;
}

void table_close(label_table *table)
{
    csv_close(&table->csv);
    free(table->row.fields);
    free(table->names_files);
    names_free(&table->names);
    *table = (label_table){0};
}
