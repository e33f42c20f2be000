/* Names for imported layers: where possible, the ones that they had in the exporting framework. */
#include <stdio.h>
#include <string.h>

#include "ops/onnx/importer.h"

bool is_marked_as(const importer *im, const op *kind)
{
    const char *mark = im->node->doc_string;
    return text_starts_with(mark, LAYER_MARK) && strcmp(mark + strlen(LAYER_MARK), kind->name) == 0;
}

/* Cuts the name short, and replaces what a description could not hold. */
static void append(char name[MAX_NAME], slice part)
{
    size_t length = strlen(name);
    for (const char *c = part.start; c < part.start + part.length && length < MAX_NAME - 1; c++)
        name[length++] = *c > ' ' && *c <= '~' && !strchr("=,#", *c) ? *c : '_';
    name[length] = '\0';
}

/* "layer1.0.conv1.weight" gives "layer1.0.conv1". */
static void name_from_weight(const char *weight, char name[MAX_NAME])
{
    static const char *const endings[] = {".weight", "_weight", "_weights", "/kernel",
                                          "_gamma",  "_w_0",    "_w",       "_W"};
    for (int i = 0; i < COUNT_OF(endings) && !name[0]; i++) {
        const int64_t stem = (int64_t)strlen(weight) - (int64_t)strlen(endings[i]);
        if (stem > 0 && strcmp(weight + stem, endings[i]) == 0)
            append(name, (slice){weight, stem});
    }
}

/* TorchScript's exporter numbers the weights that it has folded, but its nodes tell the module:
 * "/layer1/layer1.0/conv1/Conv" gives "layer1.0.conv1". */
static void name_from_scopes(const char *scopes, char name[MAX_NAME])
{
    slice rest = slice_of(scopes + 1);
    for (slice scope = slice_cut(&rest, "/"); rest.start; scope = slice_cut(&rest, "/")) {
        const bool repeated = strncmp(rest.start, scope.start, (size_t)scope.length) == 0 &&
                              rest.start[scope.length] == '.';
        if (!repeated) {
            append(name, slice_of(name[0] ? "." : ""));
            append(name, scope);
        }
    }
}

static void suggest_name(const Onnx__Node *source, const value *weight, char name[MAX_NAME])
{
    if (text_starts_with(source->doc_string, LAYER_MARK))
        append(name, slice_of(source->name));
    if (!weight)
        return;
    name_from_weight(weight->name, name);
    if (weight->stored)
        name_from_weight(weight->stored->name, name);
    if (!name[0] && source->name[0] == '/')
        name_from_scopes(source->name, name);
    if (!name[0])
        append(name, slice_of(source->name));
}

static bool names_an_output(const graph *g, const char *name)
{
    for (int i = 0; i < g->output_count; i++)
        if (name[0] && strcmp(g->output_names[i], name) == 0)
            return true;
    return false;
}

static void number_until_free(const graph *g, bool among_outputs, char name[MAX_NAME])
{
    char stem[MAX_NAME];
    memcpy(stem, name, MAX_NAME);
    for (int number = g->count; among_outputs ? names_an_output(g, name) : graph_find(g, name) >= 0;
         number++)
        snprintf(name, MAX_NAME, "%.*s_%d", MAX_NAME - 13, stem, number);
}

void choose_name(const importer *im, const value *weight, char name[MAX_NAME])
{
    memset(name, 0, MAX_NAME);
    suggest_name(im->node, weight, name);
    number_until_free(&im->draft, false, name);
}

void name_end(const importer *im, const char *declared, bool is_output, char name[MAX_NAME])
{
    memset(name, 0, MAX_NAME);
    append(name, slice_of(declared));
    number_until_free(&im->draft, is_output, name);
}
