/* The table of operators in docs/onnx.md is made from the op rows; `test_onnx_table write` does it.
 */
#include <stdio.h>

#include "base/names.h"
#include "onnx_support.h"
#include "ops/onnx/operators.h"

#define HEADING "| Operators | Attributes |\n|---|---|\n"

static bool writes;

static int by_text(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

static void add_once(name_list *list, slice word)
{
    char name[MAX_NAME];
    snprintf(name, sizeof name, "%.*s", (int)word.length, word.start);
    if (list->items && names_find(list, name, 0) >= 0)
        return;
    ASSERT_OK(names_add(list, name, &last_error));
    if (list->items)
        qsort(list->items, (size_t)list->count, sizeof *list->items, by_text);
}

/* Of all the rows that read an operator, as a cell of the table. */
static void add_attributes(name_list *cells, const char *name)
{
    name_list all = {0};
    for (int i = 0; operator_at(i); i++) {
        slice rest = slice_of(strcmp(operator_at(i)->name, name) ? "" : operator_at(i)->attributes);
        while (rest.length > 0) {
            slice word = slice_cut(&rest, " ");
            add_once(&all, slice_cut(&word, ":"));
        }
    }
    text_buffer cell = {0};
    for (int64_t i = 0; i < all.count; i++)
        text_append(&cell, "%s `%s`", i ? "," : "", all.items[i]);
    ASSERT_OK(names_add(cells, all.count ? cell.chars : "", &last_error));
    free(cell.chars);
    names_free(&all);
}

/* Operators with the same attributes share a line. */
static void append_table(text_buffer *page)
{
    name_list names = {0}, cells = {0};
    for (int i = 0; operator_at(i); i++)
        add_once(&names, slice_of(operator_at(i)->name));
    for (int64_t i = 0; i < names.count; i++)
        add_attributes(&cells, names.items[i]);
    text_append(page, HEADING);
    for (int64_t i = 0; i < names.count; i++) {
        if (names_find(&cells, cells.items[i], 0) < i)
            continue;
        for (int64_t j = i; j < names.count; j++)
            if (strcmp(cells.items[j], cells.items[i]) == 0)
                text_append(page, "%s `%s`", j == i ? "|" : ",", names.items[j]);
        text_append(page, " |%s |\n", cells.items[i]);
    }
    names_free(&names);
    names_free(&cells);
}

static void the_manual_lists_every_operator(void **state)
{
    char *page = read_file(ONNX_MANUAL, NULL);
    const char *start = strstr(page, HEADING);
    assert_non_null(start);
    text_buffer wanted = {0};
    text_append(&wanted, "%.*s", (int)(start - page), page);
    append_table(&wanted);
    text_append(&wanted, "%s", strstr(start, "\n\n") + 1);
    const bool is_current = strcmp(page, wanted.chars) == 0;
    if (writes)
        write_file(ONNX_MANUAL, wanted.chars, wanted.length);
    free(wanted.chars);
    free(page);
    if (!is_current && !writes)
        fail_msg("the table of operators is out of date; run 'test_onnx_table write'");
}

int main(int argc, char **argv)
{
    writes = argc > 1 && strcmp(argv[1], "write") == 0;
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_manual_lists_every_operator)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
