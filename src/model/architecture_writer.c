#include "model/architecture_writer.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void append_layer(architecture_writer *w, const char *name, const char *kind, ...)
{
    char words[128];
    va_list args;
    va_start(args, kind);
    vsnprintf(words, sizeof words, kind, args);
    va_end(args);
    const int length = (int)strcspn(words, " ");
    text_append(w->text, "%.*s %s%s%s from=%s\n", length, words, w->block, name, words + length,
                w->last);
    snprintf(w->last, sizeof w->last, "%s%s", w->block, name);
}

void conv_and_norm(architecture_writer *w, const char *conv, const char *norm, conv_sizes s,
                   const char *ending)
{
    char act[32];
    snprintf(act, sizeof act, "%s.act", norm);
    append_layer(w, conv, "conv filters=%d kernel=%d stride=%d pad=%d groups=%d bias=no", s.filters,
                 s.kernel, s.stride, s.kernel / 2, s.groups);
    append_layer(w, norm, "batchnorm");
    if (ending)
        append_layer(w, act, "%s", ending);
    w->channels = s.filters;
}

void add_shortcut(architecture_writer *w, const architecture_writer *shortcut, const char *ending)
{
    text_append(w->text, "add %sadd from=%s,%s\n", w->block, w->last, shortcut->last);
    snprintf(w->last, sizeof w->last, "%sadd", w->block);
    if (ending)
        append_layer(w, "act", "%s", ending);
}
