/* fuzz --parser=NAME [libFuzzer's flags and inputs]. Run it in a scratch folder. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backend/context.h"
#include "parsers.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static const fuzzed_parser *chosen;

/* Stands in for the context's own, which would bring in the kernels. */
void context_notice(const pleat_context *context, const char *format, ...)
{
    char text[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    static const char flag[] = "--parser=";
    const char *first = *argc > 1 ? (*argv)[1] : "";
    for (chosen = fuzzed_parsers; chosen->name; chosen++)
        if (!strncmp(first, flag, strlen(flag)) && !strcmp(first + strlen(flag), chosen->name))
            return 0;
    fprintf(stderr, "the first argument is %sNAME, with the name of a folder in fuzz/inputs\n",
            flag);
    exit(2);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    chosen->accepts(bytes, size);
    return 0;
}
