/* The table of flags, which drives both parsing and --help. The man page and the shell's completion
 * are read off --help. */
#include "flags.h"

#include <string.h>

#define AT(member) offsetof(arguments, member)
const flag flags[] = {
    {"data", INPUT, AT(data), "PATH", "folder or file of images, with labels, masks or targets"},
    {"task", CHOICE, AT(task), "classify|multilabel|regression|segment|image",
     "what the network gives (as the model or the data say)"},
    {"labels", INPUT, AT(labels), "FILE",
     "a table of image files and labels (one in the data's folder)"},
    {"file-column", TEXT, AT(file_column), "NAME", "of that table, by name or by number from 1"},
    {"label-column", TEXT, AT(label_column), "NAME", "or several, as in 'cat,dog' or 'first:last'"},
    {"split-column", TEXT, AT(split_column), "NAME", "with train, val and test; or none"},
    {"group-column", TEXT, AT(group_column), "NAME",
     "keeps each patient, say, on one side of the split; or none"},
    {"label-separator", TEXT, AT(label_separator), "CHAR", "between several labels in a cell"},
    {"label-pattern", TEXT, AT(label_pattern), "PATTERN",
     "labels from names, as '{label}.*' takes from cat.0.jpg"},
    {"blanks", CHOICE, AT(blanks), "no|skip", "what an empty cell means among labels of 0 and 1"},
    {"uncertain", CHOICE, AT(uncertain), "no|skip|yes",
     "what -1 means there; skip leaves its image out"},
    {"skip-bad-files", SWITCH, AT(skip_bad_files), "",
     "leave out images that are unreadable or missing"},
    {"folders-are-classes", SWITCH, AT(folders_are_classes), "",
     "even if they look like splits, parts, folds or masks"},
    {"exact-labels", SWITCH, AT(exact_labels), "", "each spelling is a class, even Cat beside cat"},
    {"ignore-label", LABEL, AT(ignore_label), "N",
     "a mask's value or '#rrggbb' that counts in no loss or score"},
    {"mask-threshold", POSITIVE, AT(mask_threshold), "N",
     "masks have two classes: values under N, and the rest"},
    {"pixel-divisor", CHOICE, AT(pixel_divisor), "1|255",
     "of stored pixels (255 for bytes, 1 for floats)"},
    {"alpha", CHOICE, AT(alpha), "drop|keep",
     "a TIFF's band of that name is transparency, or a channel"},
    {"dump", DUMP, AT(dump), "DIR", "save the decoded images and their labels there, as .npy"},
    {"x", INPUT, AT(x), "FILE", "input, NC[D]HW .npy"},
    {"w", INPUT, AT(w), "FILE", "filters, KC[T]RS .npy; CK[T]RS if transposed"},
    {"dy", INPUT, AT(dy), "FILE", "gradient of the output, NC[D]HW .npy"},
    {"bias", INPUT, AT(bias), "FILE", "k values, added to the output in the forward pass"},
    {"relu", SWITCH, AT(relu), "", "end the forward pass with max(y, 0)"},
    {"out", OUTPUT, AT(out), "FILE", "where to save the result"},
    {"overlay", OUTPUT, AT(overlay), "FILE", "draw each scan with its result: a .png, or a folder"},
    {"dbias", OUTPUT, AT(dbias), "FILE", "where grad-weight saves the gradient of the bias"},
    {"dtype", CHOICE, AT(dtype), "fp32|bf16|fp16", "of the weights in a safetensors file (fp32)"},
    {"checkpoint-every", POSITIVE, AT(checkpoint_every), "STEPS", "also save to --out this often"},
    {"resume", SWITCH, AT(resume), "", "go on from --out if it exists, and save there each epoch"},
    {"overwrite", SWITCH, AT(overwrite), "",
     "replace what is at --out or --csv, once there is something new"},
    {"preprocess", SWITCH, AT(preprocess), "", "put the scaling of pixels in the ONNX graph"},
    {"log", OUTPUT, AT(log), "FILE", "write a CSV row for each step"},
    {"report", OUTPUT, AT(report), "FILE", "write an HTML page with curves, tables and pictures"},
    {"init", INPUT, AT(init), "WEIGHTS", "safetensors or ONNX file with the network's weights"},
    {"freeze", TEXT, AT(freeze), "PATTERN",
     "tensors to leave alone, as in 'conv1,layer[12]' or '!fc'"},
    {"size", SHAPE, AT(size), "[Cx]HxW", "of the input; one number for a square, or CxDxHxW"},
    {"patch", PATCH, AT(patch), "[Dx]HxW", "the part of a scan that the network sees at once"},
    {"width", POSITIVE, AT(width), "N", "channels in the first level of unet"},
    {"window-overlap", REAL, AT(window_overlap), "X",
     "share that neighbouring windows have in common (0.5)"},
    {"mirror", SWITCH, AT(mirror), "",
     "average the flips of each window: 4 times the work, 8 in 3-D"},
    {"axes", CHOICE, AT(axes), "zyx|xyz",
     "a network's (zyx, as nnU-Net), or a kernel's on NIfTI (xyz)"},
    {"classes", INPUT, AT(classes), "FILE", "names for the model's outputs, one to a line"},
    {"split", CHOICE, AT(split), "train|val|test|held-out", "which images to score"},
    {"all-images", SWITCH, AT(all_images), "", "also score those that the model was trained on"},
    {"mistakes", NATURAL, AT(mistakes), "N",
     "how many of the worst mistakes or cases to list (10)"},
    {"inference", SWITCH, AT(inference), "", "run a MODEL forward only"},
    {"epochs", POSITIVE, AT(epochs), "N", "passes over the data (10; more on few scans)"},
    {"steps", POSITIVE, AT(steps), "N", "length of the run and its schedule, in place of epochs"},
    {"patience", POSITIVE, AT(patience), "N",
     "stop after so many epochs without a higher held-out score"},
    {"keep", CHOICE, AT(keep), "best|last",
     "the epoch whose weights are the model (best; last if only test is held out)"},
    {"batch", POSITIVE, AT(batch), "N", "images in a batch"},
    {"micro-batches", POSITIVE, AT(micro_batches), "M", "parts of a batch, which run in turn"},
    {"optimizer", CHOICE, AT(optimizer), "sgd|adamw",
     "as in PyTorch (sgd for a new classifier, else adamw)"},
    {"lr", REAL, AT(lr), "X", "peak learning rate"},
    {"momentum", REAL, AT(momentum), "X", "of SGD, or AdamW's first beta (0.9)"},
    {"nesterov", CHOICE, AT(nesterov), "no|yes", "Nesterov's form of momentum (yes)"},
    {"beta2", REAL, AT(beta2), "X", "AdamW's second beta (0.999; 0.99 on scans)"},
    {"epsilon", REAL, AT(epsilon), "X", "AdamW's (1e-8)"},
    {"weight-decay", REAL, AT(weight_decay), "X", "SGD's L2 penalty, or AdamW's decay"},
    {"schedule", CHOICE, AT(schedule), "cosine|constant", "the rate after the warm-up (cosine)"},
    {"warmup", REAL, AT(warmup), "X",
     "share of the steps in which the rate rises (0.2; 0.05 on scans)"},
    {"label-smoothing", REAL, AT(label_smoothing), "X",
     "share of the target spread over all classes"},
    {"class-weights", CHOICE, AT(class_weights), "none|balanced",
     "balanced makes a rare class count as much as a common one"},
    {"loss", CHOICE, AT(loss), "dice|batch-dice|cross-entropy|l1|l2",
     "for masks, Dice goes with cross-entropy; l1 and l2 for images"},
    {"foreground-share", REAL, AT(foreground_share), "X",
     "of patches that are centred on the foreground"},
    {"clip-norm", REAL, AT(clip_norm), "X", "most that the gradient's L2 norm may be"},
    {"augment", SET, AT(augment), "flip|shift|crop|transpose|rotate|zoom|intensity|noise|shade",
     "random changes to images, joined by commas; or none"},
    {"standardize", CHOICE, AT(standardize), "channel|image|none|imagenet",
     "how inputs are scaled"},
    {"seed", NATURAL, AT(seed), "N", "of the initial weights and every random choice (0)"},
    {"parallel", TEXT, AT(parallel), "SPLIT",
     "of the ranks, as in data=2,filter=2,spatial=2,pipeline=2; or auto"},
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
    {"exchange-share", FIGURE, AT(exchange_share), "X",
     "of a step that a split model's exchanges may take (0.1)"},
    {"top", POSITIVE, AT(top), "K", "classes to list for each image (1)"},
    {"raw", SWITCH, AT(raw), "", "feed arrays to the network as they are, in its own shapes"},
    {"logits", OUTPUT, AT(logits), "FILE", "save the network's first output as .npy"},
    {"embeddings", OUTPUT, AT(embeddings), "FILE",
     "save what the last layer reads of each image, as rows of a .npy"},
    {"csv", OUTPUT, AT(csv), "FILE", "save each image's class and all probabilities as a table"},
    {"outputs", OUTPUT, AT(outputs), "FILE",
     "with --raw, save all of its outputs as .npz, by name"},
    {"mode", CHOICE, AT(mode), "same|valid|full", "which windows give a result (same)"},
    {"boundary", CHOICE, AT(boundary), "zero|reflect|mirror|nearest|wrap",
     "what lies beyond the image (zero)"},
    {"flip", SWITCH, AT(flip), "", "true convolution, in place of cross-correlation"},
    {"dims", CHOICE, AT(dims), "2|3",
     "whether the kernel works on planes or on volumes (2; 3 for NIfTI)"},
    {"hdu", TEXT, AT(hdu), "N|NAME", "which image of a FITS file"},
    {"memory", BYTES, AT(memory), "BYTES",
     "most on each rank (filter 512M of buffers; windows 2.5G; plan none)"},
    {"verify", SWITCH, AT(verify), "", "compare the result with a plain serial sum"},
    {"algo", TEXT, AT(algo), "auto|direct|fft|winograd|separable",
     "separable is only for filter (auto)"},
    {"layout", CHOICE, AT(layout), "nhwc|nchw",
     "channels last or first, in an array, a CSV row or a PROBLEM"},
    {"seconds", REAL, AT(seconds), "X", "how long to measure (MODEL 2; PROBLEM 1.5; info 0.05)"},
    {"threads", POSITIVE, AT(threads), "N", "threads (every core that pleat may use)"},
    {"deterministic", SWITCH, AT(deterministic), "", "the same bits on any thread count"},
    {"device", TEXT, AT(device), "cpu|cuda[:N]|opencl[:N]", "where to compute (cpu)"},
    {"precision", TEXT, AT(precision), "fp32|bf16",
     "bf16 trades digits for speed and memory (fp32)"},
    {"workspace", BYTES, AT(workspace), "BYTES", "most scratch memory for one convolution (512M)"},
    {"tune-seconds", REAL, AT(tune_seconds), "X",
     "to time one pass of one layer (0; 1 for tune and GPUs)"},
    {"rank-timeout", REAL, AT(rank_timeout), "X",
     "seconds of a rank's silence that end the job; 0 for never (60)"},
    {"verbose", SWITCH, AT(verbose), "", "show the compiled graph, and each choice of algorithm"},
    {"json", SWITCH, AT(json), "", "print the result as one JSON object"},
    {"events", SWITCH, AT(events), "", "write progress, remarks and errors as lines of JSON"},
    {0},
};
const size_t flag_rows = sizeof flags / sizeof flags[0];

static bool listed(const char *list, const flag *f, const char *mark)
{
    char word[32];
    snprintf(word, sizeof word, " %s%s ", f->name, mark);
    return strstr(list, word);
}

bool needs_flag(const command *cmd, const flag *f)
{
    return listed(cmd->flags, f, "!");
}

bool takes_flag(const command *cmd, const flag *f)
{
    static const char of_every_command[] =
        " threads deterministic device precision workspace tune-seconds rank-timeout verbose json "
        "events ";
    return listed(cmd->flags, f, "") || needs_flag(cmd, f) || listed(of_every_command, f, "");
}

void print_command_help(const command *cmd)
{
    printf("Usage: pleat %s%s%s", cmd->name, cmd->operands[0] ? " " : "", cmd->operands);
    for (const flag *f = flags; f->name; f++)
        if (needs_flag(cmd, f))
            printf(" --%s %s", f->name, f->value);
    printf(" [OPTIONS]\n\n%s.\n%s\nOptions:\n", cmd->summary, cmd->details);
    for (const flag *f = flags; f->name; f++) {
        char usage[96];
        snprintf(usage, sizeof usage, "--%s %s", f->name, f->value);
        if (takes_flag(cmd, f))
            printf("  %-22s%s%s\n", usage, strlen(usage) > 21 ? "\n                        " : "",
                   f->help);
    }
    printf("\nExample:\n  %s\n", cmd->example);
}
