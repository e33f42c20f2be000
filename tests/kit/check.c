/* The GPU kit's one command. It holds the tests of the GPU back end, whose `main` functions are
 * renamed, and needs no shell.
 *
 *     check [DEVICE [PART...]]
 *
 * The report is printed, and added to report.md in the current folder. */
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "conv_check.h"
#include "support.h"

#define TEST(name) int name##_main(int argc, char **argv);
TESTS
#undef TEST

enum { PART_SECONDS = 470, MOST_STEPS = 4, MOST_WORDS = 16, LOG_BYTES = 16384 };

/* A test, or else a program. A word in capitals stands for the environment variable. */
typedef struct {
    const char *words[MOST_WORDS];
    int (*test)(int argc, char **argv);
} step;

typedef struct {
    const char *name;
    bool is_timed; /* so its steps take turns */
    step steps[MOST_STEPS];
} part;

#define TRAIN "PLEAT", "train", "--device", "DEVICE", "--data", "TOYS", "--tune-seconds=0"
#define BENCH "PYTHON", "BENCH", "PLEAT", "DEVICE"

static const part parts[] = {
    {"device", true, {{.words = {"PLEAT", "info", "--device", "DEVICE"}}}},
    {"convolutions",
     false,
     {{{"test_gpu_conv"}, test_gpu_conv_main},
      {{"check_random_convs", "24", "1", "device"}, check_random_convs_main},
      {{"test_gpu_guard"}, test_gpu_guard_main},
      {{"test_gpu_api"}, test_gpu_api_main}}},
    {"ops",
     false,
     {{{"test_ops", "device"}, test_ops_main},
      {{"test_layers", "device"}, test_layers_main},
      {{"test_graph_ends", "device"}, test_graph_ends_main},
      {{"test_backend", "device"}, test_backend_main}}},
    {"filter",
     false,
     {{{"test_filter", "device"}, test_filter_main},
      {{"test_filter_accuracy", "device"}, test_filter_accuracy_main}}},
    {"training",
     false,
     {{{"test_gpu_train"}, test_gpu_train_main},
      {.words = {TRAIN, "lenet5", "--epochs=5", "--batch=32"}},
      {.words = {TRAIN, "resnet18", "--size=32", "--steps=3", "--batch=16"}}}},
    {"layers", true, {{.words = {BENCH, "layers"}}}},
    {"networks", true, {{.words = {BENCH, "networks"}}}},
};

static void set_path(const char *variable, const char *kit, const char *file)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", kit, file);
    setenv(variable, path, true);
}

static _Noreturn void become(const step *s)
{
    char *argv[MOST_WORDS + 1] = {0};
    int argc = 0;
    for (; s->words[argc]; argc++) {
        const char *word = s->words[argc], *value = word[0] <= 'Z' ? getenv(word) : NULL;
        argv[argc] = (char *)(value ? value : word);
    }
    if (s->test)
        exit(s->test(argc, argv));
    const char *named = getenv(s->words[0]), *program = named ? named : s->words[0];
    execvp(program, argv);
    perror(program);
    exit(strcmp(s->words[0], "PYTHON") == 0 ? SKIPPED : EXIT_FAILURE);
}

typedef struct {
    FILE *log;
    pid_t process;
    int status;
} running_step;

static running_step start(const step *s, double deadline)
{
    fflush(NULL);
    running_step run = {.log = tmpfile(), .status = -1};
    run.process = run.log ? fork() : -1;
    if (run.process == 0) {
        dup2(fileno(run.log), STDOUT_FILENO);
        dup2(fileno(run.log), STDERR_FILENO);
        setvbuf(stdout, NULL, _IOLBF, 0);
        alarm((unsigned)max64((int64_t)(deadline - clock_seconds()), 1));
        become(s);
    }
    return run;
}

static void tell(FILE *report, const char *text)
{
    fputs(text, report);
    fputs(text, stdout);
}

/* Whether the step passed or was skipped. A test that passed needs no log. */
static bool tell_outcome(FILE *report, const step *s, const running_step *run)
{
    const int code = WIFEXITED(run->status) ? WEXITSTATUS(run->status) : -1;
    const bool late = WIFSIGNALED(run->status) && WTERMSIG(run->status) == SIGALRM;
    tell(report, code == 0 ? "passed:" : code == SKIPPED ? "skipped:" : "FAILED:");
    for (const char *const *word = s->words; *word; word++) {
        tell(report, " ");
        tell(report, *word);
    }
    tell(report, late ? ", out of time\n\n" : "\n\n");
    if (run->log && fseek(run->log, -LOG_BYTES, SEEK_END) != 0)
        rewind(run->log);
    for (char line[1024]; run->log && fgets(line, sizeof line, run->log);) {
        if (code != 0 || !s->test || strstr(line, "skipped")) {
            tell(report, "    ");
            tell(report, line);
        }
    }
    tell(report, "\n");
    if (run->log)
        fclose(run->log);
    return code == 0 || code == SKIPPED;
}

static int failures_of(const part *p, FILE *report)
{
    const double begun = clock_seconds();
    running_step runs[MOST_STEPS];
    int count = 0, failures = 0;
    for (; count < MOST_STEPS && p->steps[count].words[0]; count++) {
        runs[count] = start(&p->steps[count], begun + PART_SECONDS);
        if (p->is_timed && runs[count].process > 0)
            waitpid(runs[count].process, &runs[count].status, 0);
    }
    for (int i = 0; i < count && !p->is_timed; i++)
        if (runs[i].process > 0)
            waitpid(runs[i].process, &runs[i].status, 0);
    char title[128];
    snprintf(title, sizeof title, "## %s on %.32s, %.0f s\n\n", p->name, test_device(),
             clock_seconds() - begun);
    tell(report, title);
    for (int i = 0; i < count; i++)
        failures += !tell_outcome(report, &p->steps[i], &runs[i]);
    return failures;
}

static const part *part_named(const char *name)
{
    for (int i = 0; i < COUNT_OF(parts); i++)
        if (strcmp(parts[i].name, name) == 0)
            return &parts[i];
    return NULL;
}

static int usage(void)
{
    fprintf(stderr, "usage: check [cuda[:N]|opencl[:N] [PART...]]\nparts:");
    for (int i = 0; i < COUNT_OF(parts); i++)
        fprintf(stderr, " %s", parts[i].name);
    fprintf(stderr, "\nPYTHON names an interpreter that has PyTorch.\n");
    return 2;
}

static void set_up_environment(const char *kit, const char *device)
{
    setenv("PLEAT_KIT", kit, true);
    setenv("DEVICE", device, true);
    setenv("PLEAT_TEST_DEVICE", device, true);
    setenv("PYTHON", "python3", false);
    char here[PATH_MAX];
    if (strncmp(device, "cuda", 4) == 0 && !getenv("PLEAT_TEST_KERNELS") &&
        getcwd(here, sizeof here))
        set_path("PLEAT_TEST_KERNELS", here, "compiled");
    setenv("PLEAT_CACHE_DIR", "", true);
    setenv("OMP_WAIT_POLICY", "passive", false);
    set_path("PLEAT", kit, "pleat");
    set_path("TOYS", kit, "toys");
    set_path("BENCH", kit, "bench/cudnn.py");
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "--write-data") == 0) {
        write_toy_folder("toys", 640, 128);
        return EXIT_SUCCESS;
    }
    const char *device = argc > 1 ? argv[1] : "cuda";
    bool is_usable = gpu_is_named(device);
    for (int i = 2; i < argc; i++)
        is_usable = is_usable && part_named(argv[i]);
    if (!is_usable)
        return usage();
    char self[PATH_MAX];
    FILE *report = realpath("/proc/self/exe", self) ? fopen("report.md", "ae") : NULL;
    if (!report) {
        perror("check needs /proc, and must be able to write report.md here");
        return EXIT_FAILURE;
    }
    set_up_environment(dirname(self), device);
    int failures = 0;
    for (int i = 0; i < (argc > 2 ? argc - 2 : COUNT_OF(parts)); i++)
        failures += failures_of(argc > 2 ? part_named(argv[i + 2]) : &parts[i], report);
    char verdict[64];
    snprintf(verdict, sizeof verdict, "Steps that failed: %d\n\n", failures);
    tell(report, verdict);
    return fclose(report) != 0 || failures > 0;
}
