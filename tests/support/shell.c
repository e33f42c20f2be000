#include "shell.h"

#include <stdio.h>
#include <sys/wait.h>

char *out, *err;
json_t *result;

static void forget_run(void)
{
    free(out);
    free(err);
    json_decref(result);
}

int shell(const char *line)
{
    if (!system(NULL)) {
        print_message("skipped: there is no shell\n");
        skip();
    }
    const char *kit = getenv("PLEAT_KIT");
    char command[4096];
    snprintf(command, sizeof command, "export PATH='%s':\"$PATH\" P=pleat; (%s) >stdout 2>stderr",
             kit ? kit : PROGRAM_PATH, line);
    const int status = system(command);
    forget_run();
    out = read_file("stdout", NULL);
    err = read_file("stderr", NULL);
    result = json_loads(out, 0, NULL);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

void succeed(const char *line)
{
    if (shell(line) != 0)
        fail_msg("%s failed: %s", line, err);
}

double number(const json_t *object, const char *key)
{
    assert_true(json_is_number(json_object_get(object, key)));
    return json_number_value(json_object_get(object, key));
}

const char *text(const json_t *object, const char *key)
{
    assert_true(json_is_string(json_object_get(object, key)));
    return json_string_value(json_object_get(object, key));
}

void need_mpi(void)
{
#ifdef WITH_MPI
    if (!getenv("PLEAT_KIT"))
        return;
#endif
    print_message("skipped: this build has no MPI\n");
    skip();
}

int leave_shell_folder(void **state)
{
    forget_run();
    return leave_scratch_folder(state);
}
