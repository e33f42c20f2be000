#include "data/labels/marks.h"

#include <inttypes.h>
#include <stdio.h>

pleat_mark_meaning meaning_of_mark(const pleat_dataset_options *options, mark found)
{
    const int64_t meanings[] = {[NO_MARK] = PLEAT_MARK_AUTO,
                                [MARK_YES] = PLEAT_MARK_YES,
                                [MARK_NO] = PLEAT_MARK_NO,
                                [MARK_MINUS_ONE] = options->uncertain,
                                [MARK_EMPTY] = options->blanks};
    return (pleat_mark_meaning)meanings[found];
}

bool note_marks(const label_table *table, const char *path, const table_columns *columns,
                const pleat_dataset_options *options, marks_seen *seen)
{
    bool is_skipped = false;
    for (int64_t i = 0; i < columns->label_count && columns->hold_marks; i++) {
        const mark found = mark_of_cell(cell_of(&table->row, columns->labels[i]));
        is_skipped |= meaning_of_mark(options, found) == PLEAT_MARK_SKIP;
        if (columns->kind != CELLS_MARKS || has_mark(seen, found))
            continue; /* in a lone column, -1 may be a class */
        seen->first[found].path = path;
        seen->first[found].line = table->row.line;
        snprintf(seen->first[found].column, sizeof seen->first->column, "%s",
                 table->names.items[columns->labels[i]]);
    }
    return is_skipped;
}

slice settled_mark(const table_columns *columns, const pleat_dataset_options *options, slice cell)
{
    if (!columns->hold_marks || !(options->blanks || options->uncertain))
        return cell;
    const pleat_mark_meaning meaning = meaning_of_mark(options, mark_of_cell(cell));
    return meaning == PLEAT_MARK_AUTO ? cell : slice_of(meaning == PLEAT_MARK_YES ? "1" : "0");
}

pleat_status refuse_open_marks(const marks_seen *seen, const pleat_dataset_options *options,
                               pleat_error *error)
{
    const bool minus = has_mark(seen, MARK_MINUS_ONE) && !options->uncertain,
               blank = has_mark(seen, MARK_EMPTY) && !options->blanks;
    const int ways =
        has_mark(seen, MARK_NO) + has_mark(seen, MARK_MINUS_ONE) + has_mark(seen, MARK_EMPTY);
    if (ways < 2 || (!minus && !blank))
        return PLEAT_OK;
    const mark shown = minus ? MARK_MINUS_ONE : MARK_EMPTY;
    return FAIL(error, PLEAT_ERROR_DATA,
                "%.360s: line %" PRId64 ": column '%s' %s, which could mean no or unknown, since "
                "other cells %s; say what %s%s%s",
                seen->first[shown].path, seen->first[shown].line, seen->first[shown].column,
                minus ? "has '-1'" : "is blank",
                has_mark(seen, MARK_NO) ? "have 0"
                : minus                 ? "are blank"
                                        : "have -1",
                minus ? "-1 means with --uncertain no, yes or skip" : "",
                minus && blank ? ", and what " : "",
                blank ? "blanks mean with --blanks no or skip" : "");
}

const char *describe_marks(bool holds_marks, const pleat_dataset_options *options,
                           text_buffer *rule)
{
    static const char *const effects[] = {[PLEAT_MARK_NO] = "is 0",
                                          [PLEAT_MARK_SKIP] = "leaves its image out",
                                          [PLEAT_MARK_YES] = "is 1"};
    if (!holds_marks && (options->blanks || options->uncertain))
        return "--blanks and --uncertain have no effect, since the labels are not columns of 0 and "
               "1";
    if (options->blanks)
        text_append(rule, "; a blank %s", effects[options->blanks]);
    if (options->uncertain)
        text_append(rule, "; -1 %s", effects[options->uncertain]);
    return NULL;
}
