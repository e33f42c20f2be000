#include "model/freeze.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

static bool matches(slice pattern, tensor_name name)
{
    char text[2 * sizeof name.chars];
    const bool negated = pattern.length > 0 && pattern.start[0] == '!';
    if (pattern.length >= (int64_t)sizeof text)
        return false;
    snprintf(text, sizeof text, "%.*s", (int)pattern.length - negated, pattern.start + negated);
    for (char *end = strchr(name.chars, '\0'); end; end = strrchr(name.chars, '.')) {
        const char cut = *end;
        *end = '\0';
        if (fnmatch(text, name.chars, 0) == 0)
            return true;
        /* A pattern may end in the dot, as in "layer1.". */
        const size_t length = strlen(name.chars);
        if (cut && strncmp(text, name.chars, length) == 0 && strcmp(text + length, ".") == 0)
            return true;
    }
    return false;
}

bool is_frozen(const char *patterns, const node *n, int index)
{
    if (n->params[index].is_statistic || is_constant(n, index))
        return true;
    if (!patterns)
        return false;
    /* "!fc" alone freezes all the rest. */
    bool frozen = slice_trim(slice_of(patterns)).start[0] == '!';
    for (slice rest = slice_of(patterns); rest.start;) {
        const slice pattern = slice_trim(slice_cut(&rest, ","));
        if (matches(pattern, parameter_name(n, index)))
            frozen = pattern.start[0] != '!';
    }
    return frozen;
}

void list_frozen_nodes(const char *patterns, const graph *g, bool *frozen)
{
    for (const node *n = g->nodes; n < g->nodes + g->count; n++) {
        frozen[n->number] = true;
        for (int i = 0; i < n->param_count; i++)
            frozen[n->number] &= is_frozen(patterns, n, i);
    }
}

static pleat_status check_ties(const char *patterns, const graph *g, pleat_error *error)
{
    for (const node *n = g->nodes; n < g->nodes + g->count; n++) {
        for (int role = 0; role < LEARNT_ROLES; role++) {
            const node *owner = &g->nodes[n->use.tied_to[role]];
            if (is_tied(n, role) &&
                is_frozen(patterns, n, role) != is_frozen(patterns, owner, role))
                return FAIL(error, PLEAT_ERROR_ARGUMENT,
                            "%s and %s are one tensor; freeze both, or neither",
                            parameter_name(owner, role).chars, parameter_name(n, role).chars);
        }
    }
    return PLEAT_OK;
}

pleat_status check_freeze(const char *patterns, const graph *g, pleat_error *error)
{
    const node *first = NULL, *last = NULL;
    bool can_learn = false, learns = false;
    for (const node *n = g->nodes; n < g->nodes + g->count; n++) {
        for (int i = 0; i < n->param_count; i++) {
            can_learn = can_learn || !is_frozen(NULL, n, i);
            learns = learns || !is_frozen(patterns, n, i);
            first = first ? first : n;
            last = n;
        }
    }
    if (!first || !can_learn)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "this network has no weights to train");
    for (slice rest = patterns ? slice_of(patterns) : (slice){0}; rest.start;) {
        const slice pattern = slice_trim(slice_cut(&rest, ","));
        bool found = false;
        for (const node *n = first; n <= last; n++)
            for (int i = 0; i < n->param_count && !found; i++)
                found = matches(pattern, parameter_name(n, i));
        if (!found)
            return FAIL(error, PLEAT_ERROR_ARGUMENT,
                        "the freeze pattern '%.*s' matches no tensor; they run from %s to %s",
                        SLICE_ARGS(pattern), parameter_name(first, 0).chars,
                        parameter_name(last, 0).chars);
    }
    return learns ? check_ties(patterns, g, error)
                  : FAIL(error, PLEAT_ERROR_ARGUMENT,
                         "the freeze pattern leaves nothing to train; add ',!%s' to train the "
                         "last layer",
                         last->name);
}
