/* Which scans `predict --out` reads, and what it calls their results. */
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "windows.h"

static bool ends_in(const char *path, const char *ending)
{
    const size_t length = strlen(path), wanted = strlen(ending);
    return length >= wanted && strcasecmp(path + length - wanted, ending) == 0;
}

/* The endings include some that pleat cannot write, so that those are refused. */
bool names_a_folder(const char *path)
{
    static const char *const endings[] = {".nii",  ".gz",   ".tif",         ".tiff", ".png", ".npy",
                                          ".jpg",  ".jpeg", ".hdr",         ".img",  ".bmp", ".gif",
                                          ".webp", ".npz",  ".mha",         ".mhd",  ".mgz", ".dcm",
                                          ".nrrd", ".h5",   ".safetensors", ".onnx"};
    if (is_folder(path))
        return true;
    for (size_t i = 0; i < sizeof endings / sizeof *endings; i++)
        if (ends_in(path, endings[i]))
            return false;
    return access(path, F_OK) != 0;
}

bool skips_scan(const arguments *args, const pleat_error *cause, bool tells)
{
    if (!args->skip_bad_files || cause->status != PLEAT_ERROR_DATA)
        return false;
    printable_text text = {"skipping "};
    append_text(&text, "%s", cause->message);
    if (tells)
        print_own_notice(text.chars);
    return true;
}

/* Results of an earlier run are no inputs, if they have a folder of their own among the scans. */
static bool is_among_results(const char *file, const char *operand, const char *results)
{
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s", file);
    for (char *slash;
         results && (slash = strrchr(folder, '/')) && slash > folder + strlen(operand);) {
        *slash = '\0';
        if (is_same_folder(folder, results))
            return true;
    }
    return false;
}

static pleat_status find_inputs(const arguments *args, const pleat_model *model, scan_jobs *jobs,
                                pleat_error *error)
{
    jobs->lists = calloc((size_t)args->operand_count, sizeof(pleat_scan *));
    if (!jobs->lists)
        return OUT_OF_MEMORY(error, "the list of scans");
    for (int i = 1; i < args->operand_count; i++) {
        const char *operand = args->operands[i];
        pleat_scan **found = &jobs->lists[jobs->list_count++];
        int64_t count;
        TRY(pleat_scans_find(model, operand, found, &count, error));
        scan_job *grown = realloc(jobs->items, (size_t)(jobs->count + count) * sizeof *grown);
        if (!grown)
            return OUT_OF_MEMORY(error, "the list of scans");
        jobs->items = grown;
        for (const pleat_scan *scan = *found; scan < *found + count; scan++) {
            const char *file = scan->files[0];
            /* Each file of a scan's channels brings the others, and a shell names them in turn. */
            const bool repeats =
                jobs->count > 0 && strcmp(file, grown[jobs->count - 1].input.files[0]) == 0;
            if (!repeats && !is_among_results(file, operand, args->out) &&
                !is_among_results(file, operand, args->overlay))
                grown[jobs->count++] = (scan_job){.input = *scan};
        }
    }
    return PLEAT_OK;
}

/* `given` is a flag's value. */
static pleat_status name_result(const char *given, const pleat_scan *input, const char *ending,
                                char **path, pleat_error *error)
{
    printable_text name = {""};
    append_text(&name, "%s", given);
    if (names_a_folder(given))
        append_text(&name, "%s%s%s", ends_in(given, "/") ? "" : "/", input->name, ending);
    *path = strdup(name.chars);
    return *path ? PLEAT_OK : OUT_OF_MEMORY(error, "the names of the results");
}

static pleat_status check_room(const char *flag, const char *given, const scan_jobs *jobs,
                               pleat_error *error)
{
    return !given || jobs->count == 1 || names_a_folder(given)
               ? PLEAT_OK
               : FAILURE(error, PLEAT_ERROR_ARGUMENT,
                         "%s %.800s is one file, and there are %" PRId64 " scans; give it a folder",
                         flag, given, jobs->count);
}

pleat_status plan_scan_jobs(const arguments *args, const pleat_model *model,
                            const pleat_windows *windows, scan_jobs *jobs, pleat_error *error)
{
    *jobs = (scan_jobs){0};
    if (args->overlay && !names_a_folder(args->overlay) && !ends_in(args->overlay, ".png"))
        return FAILURE(error, PLEAT_ERROR_ARGUMENT, "--overlay takes a .png file or a folder");
    TRY(find_inputs(args, model, jobs, error));
    if (jobs->count == 0)
        return FAILURE(error, PLEAT_ERROR_DATA, "%.800s has no scans beside the earlier results",
                       args->operands[1]);
    TRY(check_room("--out", args->out, jobs, error));
    TRY(check_room("--overlay", args->overlay, jobs, error));
    for (scan_job *job = jobs->items; job < jobs->items + jobs->count; job++) {
        char ending[PLEAT_MAX_ENDING];
        if (pleat_windows_result_ending(windows, &job->input, ending, error) != PLEAT_OK) {
            if (skips_scan(args, error, launch_leads()))
                continue;
            return error->status;
        }
        TRY(name_result(args->out, &job->input, ending, &job->result, error));
        if (args->overlay)
            TRY(name_result(args->overlay, &job->input, ".overlay.png", &job->overlay, error));
    }
    return PLEAT_OK;
}

void free_scan_jobs(scan_jobs *jobs)
{
    for (int64_t i = 0; i < jobs->count; i++) {
        free(jobs->items[i].result);
        free(jobs->items[i].overlay);
    }
    for (int i = 0; i < jobs->list_count; i++)
        pleat_free(jobs->lists[i]);
    free(jobs->items);
    free(jobs->lists);
}
