/* What the kit's library has for its program `check`. */
#pragma once

/* `kit` is the folder. It returns the exit status. */
typedef int check_function(const char *kit, int argc, char **argv);

__attribute__((visibility("default"))) check_function check_gpu;
