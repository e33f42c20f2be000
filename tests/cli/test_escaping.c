/* Names and paths stay text in the terminal, JSON, HTML and CSV. */
#include "base/text.h"
#include "data_files.h"
#include "shell.h"

/* ESC, the one-character CSI, DEL, a right-to-left override, a line break and a tab. */
#define ACTIVE "\x1b[2J\xc2\x9b\x7f\xe2\x80\xae\n\t"
#define FORMULA "=1+1,\"x\"\\" ACTIVE "."
#define MARKUP "<img src=x onerror='f()'>&amp;%s%n"
#define FILE_NAME "caf\xc3\xa9\xff\x9b" ACTIVE ".png"

static void assert_inert(const char *output)
{
    static const char *const active[] = {"\x1b", "\xc2\x9b", "\x7f", "\xe2\x80\xae", "\n\t"};
    assert_true(is_utf8(output));
    for (int i = 0; i < COUNT_OF(active); i++)
        assert_null(strstr(output, active[i]));
}

static void run_inert(const char *line, int status)
{
    if (shell(line) != status)
        fail_msg("%s: %s", line, err);
    assert_inert(out);
    assert_inert(err);
}

/* JSON may hold DEL as it is, which terminals ignore. */
static void run_for_json(const char *line)
{
    succeed(line);
    assert_non_null(result);
    assert_inert(err);
    for (const char *c = out; c[1]; c++)
        assert_in_range((uint8_t)*c, ' ', 0x7f);
}

static void assert_inert_page(const char *path)
{
    char *page = read_file(path, NULL);
    assert_inert(page);
    /* The only pictures are the page's own thumbnails. */
    for (const char *tag = page; (tag = strstr(tag, "<img")); tag++)
        assert_memory_equal(strchr(tag + strlen("<img alt=\""), '"'), "\" src=\"data:", 12);
    assert_null(strstr(page, "onerror='"));
    ASSERT_CONTAINS(page, "&#60;img");
    free(page);
}

/* The images are all alike, so one of the two that are held out is a mistake to report. */
static int train_on_odd_names(void **state)
{
    enter_scratch_folder(state);
    write_flat_png("set" ACTIVE "/train/" FORMULA "/" FILE_NAME, 4, 4, 9);
    write_flat_png("set" ACTIVE "/train/" MARKUP "/" FILE_NAME, 4, 4, 9);
    write_flat_png("set" ACTIVE "/val/" FORMULA "/" FILE_NAME, 4, 4, 8);
    write_flat_png("set" ACTIVE "/val/" MARKUP "/" FILE_NAME, 4, 4, 8);
    write_text(
        "net" ACTIVE "\xff<img>.txt",
        "pleat-model 1\ninput 1x4x4\nconv <img>\"'&%n filters=2 kernel=3\ndense outputs=2\n");
    run_inert("$P train net* --data set* --steps 2 --out model --log log.csv --report run.html", 0);
    return 0;
}

static void the_terminal_gets_no_controls(void **state)
{
    run_inert("$P data set*", 0);
    ASSERT_CONTAINS(out, "=1+1,\"x\"\\?[2J?????.");
    run_inert("$P eval model --data set*", 0);
    run_inert("$P predict model set*/val --top 2", 0);
    ASSERT_CONTAINS(out, "/caf\xc3\xa9???[2J?????.png\t");
    run_inert("$P bench net* --batch 2 --seconds 0.01 --verbose", 0);
    run_inert("$P tune net* --batch 2 --tune-seconds 0", 0);
    run_inert("$P export model --out \"$(echo out net*)\"", 0);
    run_inert("$P data net*", 1);
    run_inert("$P net*", 2);
}

static void json_keeps_every_character(void **state)
{
    run_for_json("$P eval model --data set* --json");
    const json_t *classes = json_object_get(result, "classes");
    assert_string_equal(json_string_value(json_array_get(classes, 0)), MARKUP);
    assert_string_equal(json_string_value(json_array_get(classes, 1)), FORMULA);
    run_for_json("$P predict model set*/val --json");
    ASSERT_CONTAINS(text(json_array_get(json_object_get(result, "predictions"), 0), "input"),
                    "/caf\xc3\xa9\xef\xbf\xbd\xef\xbf\xbd" ACTIVE ".png");
    run_for_json("$P data set* --json");
}

static void pages_get_no_markup(void **state)
{
    assert_inert_page("run.html");
    run_inert("$P plan net* --ranks 2 --flops 1e9 --report plan.html", 0);
    assert_inert_page("plan.html");
}

static void the_log_holds_only_numbers(void **state)
{
    char *log = read_file("log.csv", NULL);
    const char *rows = strchr(log, '\n');
    assert_true(strlen(rows) > 10 && strspn(rows, "0123456789.e+-,\n") == strlen(rows));
    free(log);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_terminal_gets_no_controls),
        cmocka_unit_test(json_keeps_every_character),
        cmocka_unit_test(pages_get_no_markup),
        cmocka_unit_test(the_log_holds_only_numbers),
    };
    return cmocka_run_group_tests(tests, train_on_odd_names, leave_shell_folder);
}
