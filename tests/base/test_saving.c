/* Temporary files, and saves that must replace nothing. */
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/save.h"
#include "support.h"

static void save_text(const char *path, const char *text)
{
    ASSERT_OK(save_file(path, &(file_part){text, strlen(text)}, 1, &last_error));
}

static void assert_holds(const char *path, const char *text)
{
    char *content = read_file(path, NULL);
    assert_string_equal(content, text);
    free(content);
}

static void age(const char *path, int hours)
{
    const struct timespec then = {time(NULL) - (time_t)hours * 3600, 0};
    assert_int_equal(utimensat(AT_FDCWD, path, (struct timespec[]){then, then}, 0), 0);
}

static void a_name_is_never_used_again(void **state)
{
    static pending_file files[20];
    for (int i = 0; i < COUNT_OF(files); i++) {
        ASSERT_OK(pending_file_begin("again", &files[i], &last_error));
        ASSERT_OK(pending_file_commit(&files[i], &last_error));
        for (int j = 0; j < i; j++)
            assert_string_not_equal(pending_file_name(&files[i]), pending_file_name(&files[j]));
    }
}

static void kills_do_not_pile_up_files(void **state)
{
    mkdir("killed", 0777);
    save_text("killed/model", "first");
    for (int i = 0; i < 5; i++) {
        const pid_t child = fork();
        if (child == 0) {
            pending_file file;
            pending_file_begin("killed/model", &file, NULL);
            char beside[sizeof file.temporary.path + 16];
            snprintf(beside, sizeof beside, "%s.locktest.0", pending_file_name(&file));
            creat(beside, 0666);
            raise(SIGKILL);
        }
        waitpid(child, NULL, 0);
        assert_int_equal(count_files("killed"), 4);
    }
    assert_holds("killed/model", "first");
    save_text("killed/other", "second");
    assert_int_equal(count_files("killed"), 2);
}

static void a_live_writer_keeps_its_file(void **state)
{
    pending_file slow;
    ASSERT_OK(pending_file_begin("slow", &slow, &last_error));
    ASSERT_OK(pending_file_append(&slow, "whole", 5, &last_error));
    age(pending_file_name(&slow), 1000);
    save_text("quick", "");
    ASSERT_OK(pending_file_commit(&slow, &last_error));
    assert_holds("slow", "whole");
}

/* Its lock may not show here. */
static void another_hosts_file_goes_only_when_old(void **state)
{
    const char *const files[] = {"shared/.pleat-0123456789abcdef-0123456789abcdef.tmp",
                                 "shared/.pleat-0123456789abcdef-0123456789abcdef.lock",
                                 "shared/.pleat-notes.tmp"};
    mkdir("shared", 0777);
    for (int hours = 23; hours <= 25; hours += 2) {
        for (int i = 0; i < COUNT_OF(files); i++) {
            write_file(files[i], "", 0);
            age(files[i], hours);
        }
        save_text("shared/model", "");
        assert_int_equal(count_files("shared"), hours < 24 ? 4 : 2);
    }
    assert_int_equal(access(files[2], F_OK), 0);
}

static void a_file_that_appears_meanwhile_can_be_kept(void **state)
{
    mkdir("race", 0777);
    pending_file first, second;
    ASSERT_OK(pending_file_begin("race/model", &first, &last_error));
    ASSERT_OK(pending_file_begin("race/model", &second, &last_error));
    first.keep_existing = second.keep_existing = true;
    ASSERT_OK(pending_file_append(&first, "first", 5, &last_error));
    ASSERT_OK(pending_file_commit(&first, &last_error));
    ASSERT_FAILS(pending_file_commit(&second, &last_error), PLEAT_ERROR_IO, "File exists");
    assert_holds("race/model", "first");
    assert_int_equal(count_files("race"), 1);
}

static pleat_status write_new(void *status, FILE *file, pleat_error *error)
{
    fputs("new", file);
    return *(pleat_status *)status;
}

static void a_stream_replaces_a_file_only_when_whole(void **state)
{
    save_text("streamed", "old");
    assert_int_equal(save_stream("streamed", write_new, &(pleat_status){PLEAT_ERROR_DATA}, NULL),
                     PLEAT_ERROR_DATA);
    assert_holds("streamed", "old");
    ASSERT_OK(save_stream("streamed", write_new, &(pleat_status){PLEAT_OK}, &last_error));
    assert_holds("streamed", "new");
    ASSERT_FAILS(save_stream("/dev/full", write_new, &(pleat_status){PLEAT_OK}, &last_error),
                 PLEAT_ERROR_IO, "No space");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_name_is_never_used_again),
        cmocka_unit_test(kills_do_not_pile_up_files),
        cmocka_unit_test(a_live_writer_keeps_its_file),
        cmocka_unit_test(another_hosts_file_goes_only_when_old),
        cmocka_unit_test(a_file_that_appears_meanwhile_can_be_kept),
        cmocka_unit_test(a_stream_replaces_a_file_only_when_whole),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
