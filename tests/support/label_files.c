#include "label_files.h"

#include "data/answers.h"
#include "formats/directory.h"

#include <png.h>

const char *write_layout(const char *files)
{
    static char folder[32];
    static int made;
    static uint32_t pixels;
    snprintf(folder, sizeof folder, "set%d", made++);
    for (slice rest = slice_of(files); rest.start; pixels++) {
        const slice file = slice_cut(&rest, " ");
        char path[160];
        snprintf(path, sizeof path, "%s/%.*s", folder, SLICE_ARGS(file));
        write_png(path, 2, 2, PNG_COLOR_TYPE_GRAY, 8, false, &pixels);
    }
    return folder;
}

static void write_tables(const char *folder, const char *tables)
{
    while (tables) {
        char name[96] = "labels.csv";
        if (tables[0] == '>') {
            snprintf(name, sizeof name, "%.*s", (int)strcspn(tables + 2, "\n"), tables + 2);
            tables = strchr(tables, '\n') + 1;
        }
        const char *next = strstr(tables, "\n> ");
        const path_text path = path_join(folder, name);
        make_parents(path.chars);
        write_file(path.chars, tables, next ? (size_t)(next - tables) : strlen(tables));
        tables = next ? next + 1 : NULL;
    }
}

static void describe_image(const pleat_dataset *data, int64_t i, text_buffer *text)
{
    text_append(text, "%s%s=", text->length ? " " : "",
                strchr(pleat_dataset_file(data, i), '/') + 1);
    if (data->labels)
        text_append(text, "%s", data->classes.items[data->labels[i]]);
    const range labels = data->answers.starts ? answer_labels(data, i) : (range){0};
    for (int64_t at = labels.first; at < labels.end; at++)
        text_append(text, "%s+", data->classes.items[data->answers.labels[at]]);
    for (int64_t column = 0; data->answers.numbers && column < data->classes.count; column++)
        text_append(text, "(%g)", answer_numbers(data, i)[column]);
}

static void check_reading(const reading_case *c)
{
    const char *folder = write_layout(c->files);
    write_tables(folder, c->tables);
    pleat_dataset_options options = c->options;
    options.size = sizeof options;
    const path_text labels = path_join(folder, options.labels ? options.labels : "");
    options.labels = options.labels ? labels.chars : NULL;
    pleat_dataset *splits[3];
    pleat_error faults[3];
    text_buffer text = {0};
    notices[0] = '\0';
    if (pleat_dataset_open_splits(plain_context(), folder, &options, splits, faults, &last_error))
        text_append(&text, "!%s", last_error.message);
    for (int split = 0; split < 3; split++) {
        if (faults[split].status)
            text_append(&text, "!%s", faults[split].message);
        if (splits[split] && split > 0)
            text_append(&text, " | %s:", splits[split]->split);
        for (int64_t i = 0; splits[split] && i < splits[split]->images.count; i++)
            describe_image(splits[split], i, &text);
        pleat_dataset_destroy(splits[split]);
    }
    assert_non_null(text.chars);
    const bool is_right = c->expected[0] == '!'
                              ? text.chars[0] == '!' && strstr(text.chars, c->expected + 1)
                              : strcmp(text.chars, c->expected) == 0;
    if (!is_right || (c->remark && !strstr(notices, c->remark)))
        fail_msg("%s\n%s\nexpected: %s\ngot: %s\n%s", c->files, c->tables ? c->tables : "",
                 c->expected, text.chars, notices);
    free(text.chars);
}

void check_readings(const reading_case *cases, int count)
{
    for (int i = 0; i < count; i++)
        check_reading(&cases[i]);
}
