/* The text of the files in kernels/, which the build embeds. */
#pragma once

typedef struct {
    const char *path; /* from that folder, as "shared/walk.cl" */
    const char *stem; /* as "walk" */
    const char *text;
} kernel_file;

/* The programs come first, and a row of NULLs last. */
extern const kernel_file kernel_files[];
extern const int kernel_program_count;

/* Hands one of the host's constants to a program. */
#define DEFINE_CONSTANT(text, name) text_append(text, "#define " #name " %d\n", name)
