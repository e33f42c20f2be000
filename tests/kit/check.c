/* The GPU kit's one command. It holds the tests of the GPU back end, whose `main` functions are
 * renamed, and needs no shell.
 *
 *     check [DEVICE [PART...]]
 *
 * The report is printed, and added to report.md in the current folder. What else it makes goes in
 * report-files/ there. */
#include "check.h"

#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "cases.h"
#include "conv_check.h"
#include "support.h"

#define TEST(name) int name##_main(int argc, char **argv);
TESTS
#undef TEST

enum { PART_SECONDS = 470, MOST_STEPS = 4, MOST_WORDS = 20, LOG_BYTES = 16384 };

/* A test, or else a program. The word DEVICE stands for the device, PYTHON for the interpreter, and
 * a leading KIT/ for the kit's folder. */
typedef struct {
    const char *words[MOST_WORDS];
    int (*test)(int argc, char **argv);
} step;

typedef struct {
    const char *name;
    bool takes_turns; /* or else its steps run side by side */
    step steps[MOST_STEPS];
} part;

#define FILES "report-files"
#define ON_DEVICE "--device", "DEVICE", "--tune-seconds=0"
#define TRAIN(model, data) "KIT/pleat", "train", model, "--data", data, ON_DEVICE
#define UNET "report-files/unet.safetensors"
#define DEVICE_MASK "report-files/device.nii.gz"
#define CPU_MASK "report-files/cpu.nii.gz"
#define PREDICT(mask) "KIT/pleat", "predict", UNET, "KIT/scan.nii.gz", "--out", mask, "--overwrite"
#define BENCH "PYTHON", "KIT/bench/cudnn.py", "KIT/pleat", "DEVICE"

static const part parts[] = {
    {"device", true, {{.words = {"KIT/pleat", "info", "--device", "DEVICE"}}}},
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
    {"tasks",
     false,
     {{{"test_answers", "device"}, test_answers_main},
      {{"test_regression", "device"}, test_regression_main},
      {{"test_voxel_losses", "device"}, test_voxel_losses_main},
      {{"test_windows", "device"}, test_windows_main}}},
    {"filter",
     false,
     {{{"test_filter", "device"}, test_filter_main},
      {{"test_filter_accuracy", "device"}, test_filter_accuracy_main}}},
    {"training",
     false,
     {{{"test_gpu_train"}, test_gpu_train_main},
      {.words = {TRAIN("lenet5", "KIT/toys"), "--epochs=2", "--batch=32"}},
      {.words = {TRAIN("resnet18", "KIT/toys"), "--size=32", "--steps=3", "--batch=8"}}}},
    {"unet",
     true,
     {{.words = {TRAIN("unet", "KIT/cases"), "--patch=8x16x16", "--width=8", "--batch=2",
                 "--steps=20", "--lr=0.02", "--out", UNET, "--overwrite"}},
      {.words = {PREDICT(DEVICE_MASK), ON_DEVICE}},
      {.words = {PREDICT(CPU_MASK), "--tune-seconds=0"}},
      {{"compare_masks", DEVICE_MASK, CPU_MASK, "KIT/mask.nii.gz"}, compare_masks}}},
    {"layers", true, {{.words = {BENCH, "layers"}}}},
    {"networks", true, {{.words = {BENCH, "networks"}}}},
};

typedef struct {
    char chars[PATH_MAX];
} word;

static word word_of(const step *s, int i)
{
    const char *given = s->words[i];
    const bool in_kit = strncmp(given, "KIT/", 4) == 0;
    const char *start = in_kit                         ? getenv("PLEAT_KIT")
                        : strcmp(given, "DEVICE") == 0 ? test_device()
                        : strcmp(given, "PYTHON") == 0 ? getenv("PYTHON")
                                                       : given;
    word made;
    snprintf(made.chars, sizeof made.chars, "%s%s", start, in_kit ? given + 3 : "");
    return made;
}

/* Only these may be skipped: a test that finds no device has failed. */
static bool needs_python(const step *s)
{
    return strcmp(s->words[0], "PYTHON") == 0;
}

static _Noreturn void become(const step *s)
{
    static word words[MOST_WORDS];
    char *argv[MOST_WORDS + 1] = {0};
    int argc = 0;
    do {
        words[argc] = word_of(s, argc);
        argv[argc] = words[argc].chars;
    } while (s->words[++argc]);
    if (s->test)
        exit(s->test(argc, argv));
    execvp(argv[0], argv);
    perror(argv[0]);
    exit(needs_python(s) ? SKIPPED : EXIT_FAILURE);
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

/* Whether the step passed or was skipped. A test that passed needs none of cmocka's lines. */
static bool tell_outcome(FILE *report, const step *s, const running_step *run)
{
    const int code = WIFEXITED(run->status) ? WEXITSTATUS(run->status) : -1;
    const bool late = WIFSIGNALED(run->status) && WTERMSIG(run->status) == SIGALRM;
    const bool skipped = code == SKIPPED && needs_python(s);
    tell(report, code == 0 ? "passed:" : skipped ? "skipped:" : "FAILED:");
    for (int i = 0; s->words[i]; i++) {
        tell(report, " ");
        tell(report, word_of(s, i).chars);
    }
    if (WIFSIGNALED(run->status) && !late) {
        tell(report, ", ");
        tell(report, strsignal(WTERMSIG(run->status)));
    }
    tell(report, late ? ", out of time\n\n" : "\n\n");
    if (run->log && fseek(run->log, -LOG_BYTES, SEEK_END) != 0)
        rewind(run->log);
    for (char line[1024]; run->log && fgets(line, sizeof line, run->log);) {
        if (code != 0 || !s->test || line[0] != '[') {
            tell(report, "    ");
            tell(report, line);
        }
    }
    tell(report, "\n");
    if (run->log)
        fclose(run->log);
    return code == 0 || skipped;
}

static int failures_of(const part *p, FILE *report)
{
    const double begun = clock_seconds();
    running_step runs[MOST_STEPS];
    int count = 0, failures = 0;
    for (; count < MOST_STEPS && p->steps[count].words[0]; count++) {
        runs[count] = start(&p->steps[count], begun + PART_SECONDS);
        if (p->takes_turns && runs[count].process > 0)
            waitpid(runs[count].process, &runs[count].status, 0);
    }
    for (int i = 0; i < count && !p->takes_turns; i++)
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

/* The tests share their CUDA kernels. OpenCL's drivers have caches of their own. */
static void set_up_environment(const char *kit, const char *device)
{
    setenv("PLEAT_KIT", kit, true);
    setenv("PLEAT_TEST_DEVICE", device, true);
    setenv("PYTHON", "python3", false);
    setenv("PLEAT_CACHE_DIR", "", true);
    char files[PATH_MAX];
    mkdir(FILES, 0777);
    if (strncmp(device, "cuda", 4) == 0 && realpath(FILES, files))
        setenv("PLEAT_TEST_KERNELS", files, false);
}

int check_gpu(const char *kit, int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "--write-data") == 0) {
        write_toy_folder("toys", 640, 64);
        write_cases();
        return EXIT_SUCCESS;
    }
    const char *device = argc > 1 ? argv[1] : "cuda";
    bool is_usable = gpu_is_named(device);
    for (int i = 2; i < argc; i++)
        is_usable = is_usable && part_named(argv[i]);
    if (!is_usable)
        return usage();
    FILE *report = fopen("report.md", "ae");
    if (!report) {
        perror("check must be able to write report.md here");
        return EXIT_FAILURE;
    }
    set_up_environment(kit, device);
    int failures = 0;
    for (int i = 0; i < (argc > 2 ? argc - 2 : COUNT_OF(parts)); i++)
        failures += failures_of(argc > 2 ? part_named(argv[i + 2]) : &parts[i], report);
    char verdict[64];
    snprintf(verdict, sizeof verdict, "Steps that failed: %d\n\n", failures);
    tell(report, verdict);
    return fclose(report) != 0 || failures > 0;
}
