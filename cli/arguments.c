/* The table of flags, which drives both parsing and --help. The man page and the shell's completion
 * are read off --help. */
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "cli.h"

typedef struct {
    const char *name;
    enum {
        SWITCH,
        TEXT,
        INPUT,
        OUTPUT,
        DUMP,
        POSITIVE,
        NATURAL,
        BYTES,
        REAL,
        FIGURE,
        CHOICE,
        SET,
        SHAPE
    } kind;
    size_t offset;
    const char *value; /* for a CHOICE or a SET, the choices joined by '|' */
    const char *help;
} flag;

#define AT(member) offsetof(arguments, member)
static const flag flags[] = {
    {"data", INPUT, AT(data), "PATH", "folder or file of images and labels"},
    {"skip-bad-files", SWITCH, AT(skip_bad_files), "", "leave out image files that are unreadable"},
    {"folders-are-classes", SWITCH, AT(folders_are_classes), "",
     "even if they look like splits, parts, folds or masks"},
    {"exact-labels", SWITCH, AT(exact_labels), "", "each spelling is a class, even Cat beside cat"},
    {"pixel-divisor", CHOICE, AT(pixel_divisor), "1|255",
     "of stored pixels (255 for bytes, 1 for floats)"},
    {"dump", DUMP, AT(dump), "DIR", "save the decoded images and their labels there, as .npy"},
    {"x", INPUT, AT(x), "FILE", "input, NCHW .npy"},
    {"w", INPUT, AT(w), "FILE", "filters, KCRS .npy"},
    {"dy", INPUT, AT(dy), "FILE", "gradient of the output, NCHW .npy"},
    {"bias", INPUT, AT(bias), "FILE", "one value for each filter, added in the forward pass"},
    {"relu", SWITCH, AT(relu), "", "end the forward pass with max(y, 0)"},
    {"out", OUTPUT, AT(out), "FILE", "where to save the result"},
    {"dtype", CHOICE, AT(dtype), "fp32|bf16|fp16", "of the weights in a safetensors file (fp32)"},
    {"checkpoint-every", POSITIVE, AT(checkpoint_every), "STEPS", "also save to --out this often"},
    {"resume", SWITCH, AT(resume), "", "go on from --out if it exists, and save there each epoch"},
    {"overwrite", SWITCH, AT(overwrite), "", "replace the model at --out once there is a new one"},
    {"preprocess", SWITCH, AT(preprocess), "", "put the scaling of pixels in the ONNX graph"},
    {"log", OUTPUT, AT(log), "FILE", "write a CSV row for each step"},
    {"report", OUTPUT, AT(report), "FILE", "write an HTML page with the curves and tables"},
    {"init", INPUT, AT(init), "WEIGHTS", "safetensors or ONNX file with the network's weights"},
    {"freeze", TEXT, AT(freeze), "PATTERN",
     "tensors to leave alone, as in 'conv1,layer[12]' or '!fc'"},
    {"size", SHAPE, AT(size), "[Cx]HxW", "of the network's input; one number for a square"},
    {"classes", INPUT, AT(classes), "FILE", "names for the model's outputs, one to a line"},
    {"split", CHOICE, AT(split), "train|val|test|held-out", "which images to score"},
    {"all-images", SWITCH, AT(all_images), "", "also score those that the model was trained on"},
    {"mistakes", NATURAL, AT(mistakes), "N", "how many of the worst mistakes to list (10)"},
    {"inference", SWITCH, AT(inference), "", "run a MODEL forward only"},
    {"epochs", POSITIVE, AT(epochs), "N", "passes over the data"},
    {"steps", POSITIVE, AT(steps), "N", "length of the run and its schedule, in place of epochs"},
    {"batch", POSITIVE, AT(batch), "N", "images in a batch"},
    {"optimizer", CHOICE, AT(optimizer), "sgd|adamw",
     "as in PyTorch (adamw from trained weights, else sgd)"},
    {"lr", REAL, AT(lr), "X", "peak learning rate"},
    {"momentum", REAL, AT(momentum), "X", "of SGD, or AdamW's first beta (0.9)"},
    {"nesterov", CHOICE, AT(nesterov), "no|yes", "Nesterov's form of momentum"},
    {"beta2", REAL, AT(beta2), "X", "AdamW's second beta (0.999)"},
    {"epsilon", REAL, AT(epsilon), "X", "AdamW's (1e-8)"},
    {"weight-decay", REAL, AT(weight_decay), "X", "SGD's L2 penalty, or AdamW's decay"},
    {"schedule", CHOICE, AT(schedule), "cosine|constant", "the rate after the warm-up"},
    {"warmup", REAL, AT(warmup), "X", "share of the steps in which the rate rises"},
    {"label-smoothing", REAL, AT(label_smoothing), "X",
     "share of the target spread over all classes"},
    {"clip-norm", REAL, AT(clip_norm), "X", "most that the gradient's L2 norm may be"},
    {"augment", SET, AT(augment), "flip|shift|crop",
     "random changes to images, joined by commas; or none"},
    {"standardize", CHOICE, AT(standardize), "channel|image|none|imagenet",
     "how inputs are scaled"},
    {"seed", NATURAL, AT(seed), "N", "of the initial weights and every random choice (0)"},
    {"parallel", TEXT, AT(parallel), "SPLIT",
     "of the ranks, as in data=2,filter=2,spatial=2; or auto"},
    {"batchnorm", CHOICE, AT(batchnorm), "sync|local",
     "statistics of all ranks' images, or of each one's own (sync)"},
    {"overlap", CHOICE, AT(overlap), "no|yes",
     "sum the ranks' gradients during the backward pass (yes)"},
    {"gradients", CHOICE, AT(gradients), "fp32|bf16",
     "their type on the way between ranks; bf16 sends half (fp32)"},
    {"ranks", POSITIVE, AT(ranks), "P", "to plan for (those of this run)"},
    {"all-ranks", SWITCH, AT(all_ranks), "", "under mpirun or srun, start MPI and list each rank"},
    {"fast-memory", BYTES, AT(fast_memory), "BYTES",
     "of each rank, in place of this machine's caches"},
    {"calibrate", SWITCH, AT(calibrate), "", "measure this machine, and under mpirun its link"},
    {"flops", FIGURE, AT(flops), "X", "a rank's peak FLOP/s, as in 2e12 or 2T (this machine's)"},
    {"efficiency", FIGURE, AT(efficiency), "X",
     "a fixed share of that peak (it falls with the batch)"},
    {"memory-bandwidth", BYTES, AT(memory_bandwidth), "BYTES",
     "of a rank, in a second (flops / 8)"},
    {"link-gbps", FIGURE, AT(link_gbps), "X", "for each rank and direction (25)"},
    {"latency-us", FIGURE, AT(latency_us), "X", "of one message (5)"},
    {"node-ranks", POSITIVE, AT(node_ranks), "N",
     "ranks in a node, which has a link of its own (1)"},
    {"node-gbps", FIGURE, AT(node_gbps), "X", "within a node (100)"},
    {"node-latency-us", FIGURE, AT(node_latency_us), "X", "within a node (1)"},
    {"params", FIGURE, AT(params), "X", "parameters of a model that pleat cannot run"},
    {"flops-per-sample", FIGURE, AT(flops_per_sample), "X",
     "of its forward pass; backward takes twice as many"},
    {"activation-bytes", POSITIVE, AT(activation_bytes), "N", "of an activation in a message (4)"},
    {"gradient-bytes", POSITIVE, AT(gradient_bytes), "N",
     "of a weight's gradient in a message (4)"},
    {"micro-batches", POSITIVE, AT(micro_batches), "N", "of a pipeline (4 for each rank)"},
    {"exchange-share", FIGURE, AT(exchange_share), "X",
     "of a step that a split model's exchanges may take (0.1)"},
    {"top", POSITIVE, AT(top), "K", "classes to list for each image (1)"},
    {"raw", SWITCH, AT(raw), "", "feed NCHW float tensors to the network as they are"},
    {"logits", OUTPUT, AT(logits), "FILE", "save the network's output as .npy"},
    {"mode", CHOICE, AT(mode), "same|valid|full", "which windows give a result (same)"},
    {"boundary", CHOICE, AT(boundary), "zero|reflect|mirror|nearest|wrap",
     "what lies beyond the image (zero)"},
    {"flip", SWITCH, AT(flip), "", "true convolution, in place of cross-correlation"},
    {"memory", BYTES, AT(memory), "BYTES", "most memory on each rank (512M of buffers, to filter)"},
    {"verify", SWITCH, AT(verify), "", "compare the result with a plain serial sum"},
    {"algo", TEXT, AT(algo), "auto|direct|fft|winograd|separable",
     "winograd is for layers, and separable for filter (auto)"},
    {"layout", CHOICE, AT(layout), "nhwc|nchw",
     "channels last or first, in an array, a CSV row or a PROBLEM"},
    {"seconds", REAL, AT(seconds), "X", "how long to measure"},
    {"threads", POSITIVE, AT(threads), "N", "threads (every core that pleat may use)"},
    {"deterministic", SWITCH, AT(deterministic), "", "the same bits on any thread count"},
    {"device", TEXT, AT(device), "cpu|cuda[:N]|opencl[:N]", "where to compute (cpu)"},
    {"precision", TEXT, AT(precision), "fp32|bf16",
     "bf16 trades digits for speed and memory (fp32)"},
    {"workspace", BYTES, AT(workspace), "BYTES", "most scratch memory for one convolution (512M)"},
    {"tune-seconds", REAL, AT(tune_seconds), "X",
     "to time one pass of one layer (0; 1 for tune and GPUs)"},
    {"verbose", SWITCH, AT(verbose), "", "explain each choice of algorithm"},
    {"json", SWITCH, AT(json), "", "print the result as one JSON object"},
};
#define FLAGS_END (flags + sizeof flags / sizeof flags[0])

static bool listed(const char *list, const flag *f, const char *mark)
{
    char word[32];
    snprintf(word, sizeof word, " %s%s ", f->name, mark);
    return strstr(list, word);
}

static bool takes(const command *cmd, const flag *f)
{
    return (listed(cmd->flags, f, "") || listed(cmd->flags, f, "!") ||
            listed(" threads deterministic device precision workspace tune-seconds verbose json ",
                   f, ""));
}

void print_command_help(const command *cmd)
{
    printf("Usage: pleat %s%s%s", cmd->name, cmd->operands[0] ? " " : "", cmd->operands);
    for (const flag *f = flags; f < FLAGS_END; f++)
        if (listed(cmd->flags, f, "!"))
            printf(" --%s %s", f->name, f->value);
    printf(" [OPTIONS]\n\n%s.\n%s\nOptions:\n", cmd->summary, cmd->details);
    for (const flag *f = flags; f < FLAGS_END; f++) {
        char usage[64];
        snprintf(usage, sizeof usage, "--%s %s", f->name, f->value);
        if (takes(cmd, f))
            printf("  %-22s%s%s\n", usage, strlen(usage) > 21 ? "\n                        " : "",
                   f->help);
    }
    printf("\nExample:\n  %s\n", cmd->example);
}

/* Units are powers of 1024, as in 48K, 48KiB or 1.5G. */
static bool parse_bytes(const char *text, int64_t *bytes)
{
    static const char units[] = "KMGT";
    char *unit;
    double value = strtod(text, &unit);
    const bool has_digits = unit != text;
    const char *power = *unit ? strchr(units, *unit & ~0x20) : NULL;
    if (power && *power) {
        value = ldexp(value, 10 * (int)(power - units + 1));
        unit += 1 + (unit[1] == 'i');
    }
    if (!has_digits || (*unit && strcasecmp(unit, "B") != 0) || !(value >= 0 && value < 0x1p62))
        return false;
    *bytes = (int64_t)value;
    return true;
}

static int64_t choice_index(const char *choices, const char *text, size_t text_length)
{
    for (int64_t index = 0;; index++) {
        const size_t length = strcspn(choices, "|");
        if (text_length == length && strncmp(choices, text, length) == 0)
            return index;
        if (!choices[length])
            return NOT_GIVEN;
        choices += length + 1;
    }
}

static bool parse_set(const char *choices, const char *text, int64_t *bits)
{
    *bits = 0;
    for (const char *word = text; strcmp(text, "none") != 0; word += strcspn(word, ",") + 1) {
        const int64_t index = choice_index(choices, word, strcspn(word, ","));
        if (index == NOT_GIVEN)
            return false;
        *bits |= (int64_t)1 << index;
        if (!strchr(word, ','))
            break;
    }
    return true;
}

static bool parse_shape(const char *text, int64_t shape[3])
{
    int64_t sizes[3];
    int count = 0;
    char *end;
    do {
        sizes[count] = strtoll(text, &end, 10);
        if (sizes[count++] < 1)
            return false;
        text = end + 1;
    } while (*end == 'x' && count < 3);
    shape[0] = count == 3 ? sizes[0] : 0;
    shape[1] = sizes[count > 1 ? count - 2 : 0];
    shape[2] = sizes[count - 1];
    return !*end;
}

/* Units are powers of 1000, as in 340M or 2.5T. */
static bool parse_figure(const char *text, double *value)
{
    static const char units[] = "KMGTP";
    char *unit;
    *value = strtod(text, &unit);
    const char *power = *unit ? strchr(units, *unit == 'k' ? 'K' : *unit) : NULL;
    if (power)
        *value *= pow(1000, (double)(power - units + 1));
    return !unit[power != NULL] && isfinite(*value) && *value > 0;
}

/* Returns NULL, or what the flag takes if `text` is not that. */
static const char *set_value(const flag *f, const char *text, void *field)
{
    char *end;
    errno = 0;
    switch (f->kind) {
    case SWITCH:
        *(bool *)field = true;
        return text ? "no value" : NULL;
    case TEXT:
    case INPUT:
    case OUTPUT:
    case DUMP:
        *(const char **)field = text;
        return text[0] ? NULL : "a value that is not empty";
    case BYTES:
        return parse_bytes(text, field) ? NULL : "a size such as 65536, 48K or 2G";
    case CHOICE:
        *(int64_t *)field = choice_index(f->value, text, strlen(text));
        return *(int64_t *)field == NOT_GIVEN ? f->value : NULL;
    case SET:
        return parse_set(f->value, text, field)
                   ? NULL
                   : "none, or some of the choices in --help joined by commas";
    case SHAPE:
        return parse_shape(text, field) ? NULL : "a size such as 224, 96x128 or 1x96x128";
    case FIGURE:
        return parse_figure(text, field) ? NULL : "a finite number above 0, such as 0.5, 2e9 or 2G";
    case REAL:
        *(double *)field = strtod(text, &end);
        return end == text || *end || !isfinite(*(double *)field) || *(double *)field < 0
                   ? "a finite number, 0 or more"
                   : NULL;
    default:
        *(int64_t *)field = strtoll(text, &end, 10);
        if (end != text && !*end && !errno && *(int64_t *)field >= (f->kind == POSITIVE))
            return NULL;
        return f->kind == POSITIVE ? "a whole number above 0" : "a whole number, 0 or more";
    }
}

/* Parses the flag at argv[*at], and moves *at to its last word. */
static pleat_status parse_flag(const command *cmd, int argc, char **argv, int *at, arguments *args,
                               pleat_error *error)
{
    const char *word = argv[*at];
    const int length = (int)strcspn(word, "=");
    const flag *f = flags;
    while (f < FLAGS_END && !(word[1] == '-' && (int)strlen(f->name) == length - 2 &&
                              strncmp(word + 2, f->name, strlen(f->name)) == 0))
        f++;
    if (f == FLAGS_END || !takes(cmd, f))
        return FAILURE(error, PLEAT_ERROR_ARGUMENT, "%s has no flag %.*s; see 'pleat %s --help'",
                       cmd->name, length, word, cmd->name);
    const char *value = word[length] ? word + length + 1 : NULL;
    if (!value && f->kind != SWITCH) {
        if (*at + 1 == argc || strncmp(argv[*at + 1], "--", 2) == 0)
            return FAILURE(error, PLEAT_ERROR_ARGUMENT, "%s needs a value: %s", word, f->value);
        value = argv[++*at];
    }
    const char *wanted = set_value(f, value, (char *)args + f->offset);
    return wanted ? FAILURE(error, PLEAT_ERROR_ARGUMENT, "--%s takes %s, not '%s'", f->name, wanted,
                            value)
                  : PLEAT_OK;
}

static bool names_a_file(const flag *f)
{
    return f->kind == INPUT || f->kind == OUTPUT || f->kind == DUMP;
}

static bool is_builtin_model(const char *name)
{
    for (int i = 0; pleat_model_builtin_name(i); i++)
        if (strcmp(name, pleat_model_builtin_name(i)) == 0)
            return true;
    return false;
}

/* Every operand may be read, but for a PASS, a PROBLEM and a built-in MODEL. */
static void list_files(const command *cmd, arguments *args)
{
    for (const flag *f = flags; f < FLAGS_END; f++) {
        const char *path = names_a_file(f) ? *(const char **)((char *)args + f->offset) : NULL;
        if (!path)
            continue;
        named_file *file = &args->files[args->file_count++];
        snprintf(file->role, sizeof file->role, "--%s", f->name);
        file->path = path;
        file->use = f->kind == INPUT    ? FILE_READ
                    : f->kind == OUTPUT ? FILE_WRITTEN
                                        : FILE_DUMP_FOLDER;
    }
    const char *name = cmd->operands;
    for (int i = 0; i < args->operand_count; i++) {
        named_file file = {.path = args->operands[i], .use = FILE_READ};
        snprintf(file.role, sizeof file.role, "%.*s", (int)strcspn(name, " |."), name);
        if (strcmp(file.role, "PASS") != 0 && strcmp(file.role, "PROBLEM") != 0 &&
            !(strcmp(file.role, "MODEL") == 0 && is_builtin_model(file.path)))
            args->files[args->file_count++] = file;
        name = strchr(name, ' ') ? strchr(name, ' ') + 1 : name;
    }
}

void free_arguments(arguments *args)
{
    free(args->operands);
    free(args->files);
}

pleat_status parse_arguments(const command *cmd, int argc, char **argv, arguments *args,
                             pleat_error *error)
{
    *args = (arguments){.operands = calloc((size_t)argc + 1, sizeof(char *)),
                        .files = calloc((size_t)argc + 1, sizeof(named_file))};
    if (!args->operands || !args->files)
        return OUT_OF_MEMORY(error, "the arguments");
    for (const flag *f = flags; f < FLAGS_END; f++) {
        if (f->kind == REAL || f->kind == FIGURE)
            *(double *)((char *)args + f->offset) = NOT_GIVEN;
        else if (f->kind != SWITCH && f->kind != TEXT && f->kind != SHAPE && !names_a_file(f))
            *(int64_t *)((char *)args + f->offset) = NOT_GIVEN;
    }
    bool flags_ended = false;
    for (int at = 0; at < argc; at++) {
        if (flags_ended || argv[at][0] != '-' || !argv[at][1])
            args->operands[args->operand_count++] = argv[at];
        else if (strcmp(argv[at], "--") == 0)
            flags_ended = true;
        else
            TRY(parse_flag(cmd, argc, argv, &at, args, error));
    }
    if (args->operand_count < cmd->min_operands)
        return FAILURE(error, PLEAT_ERROR_ARGUMENT, "%s needs %s; see 'pleat %s --help'", cmd->name,
                       cmd->operands, cmd->name);
    if (args->operand_count > cmd->max_operands)
        return FAILURE(error, PLEAT_ERROR_ARGUMENT, "unexpected '%s'; see 'pleat %s --help'",
                       args->operands[cmd->max_operands], cmd->name);
    for (const flag *f = flags; f < FLAGS_END; f++)
        if (listed(cmd->flags, f, "!") && !*(const char **)((char *)args + f->offset))
            return FAILURE(error, PLEAT_ERROR_ARGUMENT, "%s needs --%s %s", cmd->name, f->name,
                           f->value);
    list_files(cmd, args);
    return PLEAT_OK;
}
