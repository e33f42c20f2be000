/* --events: all that would go to standard error, as lines of JSON for a program to follow. */
#include <stdlib.h>

#include "cli.h"

static bool enabled;

void enable_events(void)
{
    enabled = true;
}

bool events_are_enabled(void)
{
    return enabled;
}

void print_event(const char *kind, const char *text, json_t *details)
{
    json_t *event =
        json_pack("{s:s, s:o}", "event", kind, "text", json_text(printable(text).chars));
    json_object_update(event, details);
    char *line = json_dumps(event, JSON_ENSURE_ASCII | JSON_REAL_PRECISION(9));
    fprintf(stderr, "%s\n", line ? line : printable(text).chars);
    free(line);
    json_decref(event);
    json_decref(details);
}
