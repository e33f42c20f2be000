#include "data/labels/pattern.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/memory.h"

enum { MOST_TOKENS = 64, MOST_MATCHED_BYTES = 511 };

/* A token is a literal byte, or one of these. All but the first take one byte or more. */
enum { ANY_TEXT = 256, ANY_CHARACTER, DIGITS, LABEL, GROUP };

typedef struct {
    int tokens[MOST_TOKENS], count;
    int folders;
    bool has_group;
    bool sees_endings; /* otherwise it is matched to names without them */
} pattern;

static pleat_status parse(const char *text, pattern *p, pleat_error *error)
{
    *p = (pattern){.sees_endings =
                       without_image_ending(slice_of(text)).length < slice_of(text).length};
    int labels = 0, groups = 0;
    const char *c = text;
    for (; *c && p->count < MOST_TOKENS; c++) {
        const bool is_label = strncmp(c, "{label}", 7) == 0,
                   is_group = strncmp(c, "{group}", 7) == 0;
        if (*c == '{' && !is_label && !is_group)
            break;
        p->tokens[p->count++] = is_label    ? LABEL
                                : is_group  ? GROUP
                                : *c == '*' ? ANY_TEXT
                                : *c == '?' ? ANY_CHARACTER
                                : *c == '#' ? DIGITS
                                            : (uint8_t)*c;
        p->folders += *c == '/';
        labels += is_label;
        groups += is_group;
        c += is_label || is_group ? 6 : 0;
    }
    p->has_group = groups > 0;
    if (*c || labels != 1 || groups > 1)
        return FAIL(
            error, PLEAT_ERROR_ARGUMENT,
            "--label-pattern '%.200s' must have {label} once, may have {group}, * for any "
            "text and # for digits, and at most %d characters; as in '{label}.*' for cat.0.jpg",
            text, MOST_TOKENS);
    return PLEAT_OK;
}

typedef struct {
    const pattern *pattern;
    slice text;
    range least_label; /* it starts at `first` or later, and ends at `end` or later */
    slice label, group;
    /* Where a token is known not to fit, which keeps several stars from taking exponential time. */
    uint64_t failed[MOST_MATCHED_BYTES + 1];
} matching;

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

/* Each wildcard takes as little as it can. */
static bool fits_from(matching *m, int token, int64_t at)
{
    const char *text = m->text.start;
    const int64_t end = m->text.length;
    for (; token < m->pattern->count && m->pattern->tokens[token] < ANY_TEXT; token++, at++)
        if (at == end || (uint8_t)text[at] != m->pattern->tokens[token])
            return false;
    if (token == m->pattern->count || m->failed[at] >> token & 1)
        return token == m->pattern->count && at == end;
    const int kind = m->pattern->tokens[token];
    if (kind == LABEL && at < m->least_label.first)
        return false;
    const int64_t least = kind == LABEL ? max64(m->least_label.end - at, 1) : kind != ANY_TEXT;
    /* In '#{label}', the 2 of 12cat is no part of the label. */
    const bool takes_all_digits =
        kind == DIGITS && token + 1 < m->pattern->count && m->pattern->tokens[token + 1] >= LABEL;
    for (int64_t stop = at;; stop++) {
        const bool is_whole = stop == end || ((text[stop] & 0xc0) != 0x80 && /* as UTF-8 */
                                              !(takes_all_digits && is_digit(text[stop])));
        if (stop - at >= least && is_whole && fits_from(m, token + 1, stop)) {
            m->label = kind == LABEL ? (slice){text + at, stop - at} : m->label;
            m->group = kind == GROUP ? (slice){text + at, stop - at} : m->group;
            return true;
        }
        if (stop == end || text[stop] == '/' || (kind == DIGITS && !is_digit(text[stop])) ||
            (kind == ANY_CHARACTER && stop > at && is_whole))
            break;
    }
    m->failed[at] |= (uint64_t)1 << token;
    return false;
}

/* Matches the file's name, with as many of its folders as the pattern has. `path` counts from the
 * data's root, since the folders above that are no labels. */
static bool fits(const pattern *p, const char *path, range least_label, matching *m)
{
    const char *start = path_last(path);
    for (int folders = 0; folders < p->folders && start > path; folders++)
        for (start--; start > path && start[-1] != '/';)
            start--;
    m->pattern = p;
    m->text = p->sees_endings ? slice_of(start) : without_image_ending(slice_of(start));
    m->least_label = least_label;
    m->label = m->group = (slice){"", 0};
    if (m->text.length > MOST_MATCHED_BYTES)
        return false;
    memset(m->failed, 0, (size_t)(m->text.length + 1) * sizeof *m->failed);
    return fits_from(m, 0, 0);
}

static bool has_digit(const char *from, const char *end)
{
    while (from < end && !is_digit(*from))
        from++;
    return from < end;
}

/* Another label that the same name could have, or an empty one: with one more word at its end, as
 * great_dane beside great, or one fewer at its start, as cat beside 1_cat. A word with a digit is
 * the image's number, and would not lengthen a label. */
static slice other_label(const matching *m, const char *path)
{
    const int64_t first = m->label.start - m->text.start, end = first + m->label.length;
    const char *const after = m->text.start + end;
    matching other;
    if (fits(m->pattern, path, (range){first, end + 1}, &other) &&
        other.label.start == m->label.start &&
        !has_digit(after, other.label.start + other.label.length))
        return other.label;
    if (fits(m->pattern, path, (range){first + 1, end}, &other) &&
        other.label.start + other.label.length == after)
        return other.label;
    return (slice){"", 0};
}

static pleat_status refuse_other_label(const label_sheet *sheet, const sheet_row *row,
                                       const matching *m, pleat_error *error)
{
    const slice other = other_label(m, image_index_path(sheet->index, row->file));
    if (other.length == 0)
        return PLEAT_OK;
    return FAIL(error, PLEAT_ERROR_DATA,
                "%s: its label could be '%.*s' or '%.*s'. For the first, pass --exact-labels; for "
                "the second, %s",
                place_of_row(sheet, row).chars, SLICE_ARGS(m->label), SLICE_ARGS(other),
                other.length > m->label.length
                    ? "put # for the number in --label-pattern, as in '{label}_#'"
                    : "give --label-pattern a * for each word before it, as in '*_*_{label}'");
}

/* A folder in which no name fits, as Kaggle's test1/, has no labels. Elsewhere a misfit is a fault.
 */
static pleat_status add_folder(label_sheet *sheet, const pattern *p, range files,
                               pleat_error *error)
{
    const image_index *index = sheet->index;
    matching m;
    int64_t first_fit = files.first;
    while (first_fit < files.end && !fits(p, image_index_path(index, first_fit), (range){0}, &m))
        first_fit++;
    for (int64_t i = files.first; i < files.end && first_fit < files.end; i++) {
        const char *path = image_index_path(index, i);
        sheet_row row = {.first_cell = sheet->cell_count,
                         .file = (int32_t)i,
                         .split =
                             index->splits[i] == STORED_SPLITS ? STORED_TRAIN : index->splits[i],
                         .closeness = MATCH_NAME};
        if (!fits(p, path, (range){0}, &m)) {
            TRY(sheet_add_fault(sheet, &row, error, "its name does not fit '%s'",
                                sheet->options->label_pattern));
            continue;
        }
        if (!sheet->options->exact_labels)
            TRY(refuse_other_label(sheet, &row, &m, error));
        row.group = loose_key(m.group);
        TRY(sheet_add_text(sheet, m.label, error));
        TRY(sheet_add_row(sheet, row, error));
    }
    return PLEAT_OK;
}

static pleat_status add_all(label_sheet *sheet, const pattern *p, pleat_error *error)
{
    const name_list *files = &sheet->index->files;
    for (range run = {0}; run.end < files->count;) {
        run.first = run.end;
        const char *first = files->items[run.first];
        const int64_t length = path_last(first) - first;
        while (run.end < files->count &&
               path_last(files->items[run.end]) - files->items[run.end] == length &&
               strncmp(first, files->items[run.end], (size_t)length) == 0)
            run.end++;
        TRY(add_folder(sheet, p, run, error));
    }
    return PLEAT_OK;
}

/* Turns the texts into the numbers that they spell. */
static pleat_status take_numbers(label_sheet *sheet, pleat_error *error)
{
    for (int64_t i = 0; i < sheet->count; i++) {
        const char *text = sheet->values.texts.items[sheet->cells[i].value];
        double value;
        if (!csv_number(slice_of(text), &value))
            return FAIL(error, PLEAT_ERROR_DATA,
                        "%s: the label '%s' is not a number, which the task regression needs",
                        place_of_row(sheet, &sheet->rows[i]).chars, text);
        sheet->cells[i].number = (float)value;
    }
    sheet->kind = CELLS_NUMBERS;
    text_set_free(&sheet->values);
    return text_set_add(&sheet->values, slice_of("label"), &(int32_t){0}, error);
}

pleat_status sheet_add_names(label_sheet *sheet, pleat_error *error)
{
    const char *text = sheet->options->label_pattern;
    pattern p;
    TRY(parse(text, &p, error));
    TRY(add_all(sheet, &p, error));
    /* In '*_{label}.*', the last star stands for the ending. */
    p.sees_endings = true;
    if (sheet->count == 0)
        TRY(add_all(sheet, &p, error));
    if (sheet->count == 0)
        return FAIL(error, PLEAT_ERROR_DATA, "%s: no image has a name that fits '%s'; one is %s",
                    sheet->index->root, text, image_index_path(sheet->index, 0));
    text_append(&sheet->rule, "labels in the names of files, by '%s'", text);
    snprintf(sheet->group_name, sizeof sheet->group_name, "%s", p.has_group ? "{group}" : "");
    return sheet->options->task == PLEAT_TASK_REGRESSION ? take_numbers(sheet, error) : PLEAT_OK;
}

const char *likely_pattern(const name_list *files)
{
    static const char *const texts[] = {"{label}.*", "{label}_*", "{label}-*", "{label} *",
                                        "#_{label}", "#-{label}", "{label}#"};
    enum { SAMPLED = 512 };
    const int64_t step = ceil_div(files->count, SAMPLED),
                  sampled = ceil_div(files->count, max64(step, 1));
    for (int i = 0; i < COUNT_OF(texts); i++) {
        pattern p;
        text_set labels = {0};
        int64_t fitting = 0;
        pleat_status status = parse(texts[i], &p, NULL);
        for (int64_t file = 0; file < files->count && status == PLEAT_OK; file += step) {
            matching m;
            if (fits(&p, files->items[file], (range){0}, &m) && !is_digit(m.label.start[0])) {
                status = text_set_add(&labels, m.label, &(int32_t){0}, NULL);
                fitting++;
            }
        }
        const int64_t classes = labels.texts.count;
        text_set_free(&labels);
        if (classes > 1 && 3 * fitting >= sampled && 2 * classes <= max64(fitting, 4))
            return texts[i];
    }
    return NULL;
}
