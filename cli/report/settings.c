#include "settings.h"

#include <inttypes.h>
#include <string.h>

#include "flags.h"
#include "html.h"
#include "windows.h"

static void write_text(FILE *out, const char *name, const char *text)
{
    if (!text)
        return;
    fprintf(out, "<tr><th>%s<td>", name);
    html_text(out, text);
    fputc('\n', out);
}

static void write_number(FILE *out, const char *name, double value)
{
    fprintf(out, "<tr><th>%s<td>%.10g\n", name, value);
}

/* The flag's choices whose bits are set, in its own words. */
static void write_choices(FILE *out, const char *name, const char *flag_name, int64_t bits)
{
    const flag *f = flags;
    while (strcmp(f->name, flag_name) != 0)
        f++;
    printable_text text = {""};
    for (const char *word = f->value; *word; bits >>= 1) {
        const int length = (int)strcspn(word, "|");
        if (bits & 1)
            append_text(&text, "%s%.*s", text.chars[0] ? ", " : "", length, word);
        word += length + (word[length] == '|');
    }
    write_text(out, name, text.chars[0] ? text.chars : "none");
}

static void write_recipe(FILE *out, const pleat_model *model)
{
    pleat_train_options o;
    pleat_train_options_init(&o, sizeof o, model);
    write_number(out, o.steps ? "Steps" : "Epochs", (double)(o.steps ? o.steps : o.epochs));
    if (o.patience > 0)
        write_number(out, "Patience", (double)o.patience);
    write_choices(out, "Epoch to keep", "keep", 1 << (o.keep_last != 0));
    write_number(out, "Batch", (double)o.batch);
    if (o.micro_batches > 1)
        write_number(out, "Micro-batches", (double)o.micro_batches);
    write_choices(out, "Optimizer", "optimizer", 1 << o.optimizer);
    write_number(out, "Peak learning rate", o.learning_rate);
    write_choices(out, "Schedule", "schedule", 1 << o.schedule);
    write_number(out, "Warm-up", o.warmup);
    write_number(out, "Momentum", o.momentum);
    write_number(out, "Weight decay", o.weight_decay);
    if (works_on_scans(pleat_model_get_info(model)->task))
        write_choices(out, "Loss", "loss", (1 << o.loss) >> PLEAT_LOSS_DICE);
    else
        write_choices(out, "Class weights", "class-weights", 1 << o.class_weights);
    write_number(out, "Label smoothing", o.label_smoothing);
    write_choices(out, "Augmentation", "augment", o.augment);
    write_text(out, "Frozen", o.freeze);
    fprintf(out, "<tr><th>Seed<td>%" PRIu64 "\n", o.seed);
}

static printable_text typed_flags(const arguments *args)
{
    printable_text text = {""};
    for (size_t i = 0; flags[i].name; i++)
        if (args->typed[i])
            append_text(&text, "--%s %s%s", flags[i].name, args->typed[i],
                        args->typed[i][0] ? " " : "");
    return text;
}

void html_settings(FILE *out, const arguments *args, const pleat_context *context,
                   const pleat_model *model, const pleat_dataset *data, bool of_run)
{
    const pleat_model_info *info = pleat_model_get_info(model);
    fputs("<h2>Settings</h2>\n<table>\n", out);
    write_text(out, "Model", args->operands[0]);
    write_text(out, "Initial weights", args->init);
    write_text(out, "Data", args->data);
    write_text(out, "Labels", pleat_dataset_get_info(data)->rule);
    fprintf(out, "<tr><th>Input<td>%" PRId64 "x%s\n", info->input[0],
            sizes_text((const int64_t[]){info->input_depth, info->input[1], info->input[2]}).chars);
    if (of_run)
        write_recipe(out, model);
    write_text(out, "Device", pleat_context_device(context));
    write_text(out, "Precision", args->precision ? args->precision : "fp32");
    write_number(out, "Threads", (double)pleat_context_threads(context));
    write_text(out, "Ranks", info->parallel);
    write_text(out, "Flags", typed_flags(args).chars);
    write_text(out, "pleat", pleat_version());
    fputs("</table>\n", out);
}
