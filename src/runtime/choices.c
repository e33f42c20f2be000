#include "runtime/choices.h"

#include "base/memory.h"

static pleat_status copy_names(const comm *world, name_list *choices, char *text, int64_t bytes,
                               pleat_error *error)
{
    char *end = text;
    for (int64_t i = 0; i < choices->count; i++)
        end = stpcpy(end, choices->items[i]) + 1;
    comm_broadcast(world, text, bytes, 0);
    for (; end < text + bytes; end += strlen(end) + 1)
        TRY(names_add(choices, end, error));
    return PLEAT_OK;
}

pleat_status share_choices(const comm *world, name_list *choices, pleat_error *error)
{
    int64_t bytes = 0;
    for (int64_t i = 0; i < choices->count; i++)
        bytes += (int64_t)strlen(choices->items[i]) + 1;
    comm_broadcast(world, &bytes, sizeof bytes, 0);
    char *text = memory_alloc(bytes);
    pleat_status status = comm_agree(
        world, text ? PLEAT_OK : FAIL_MEMORY(error, bytes, "the tuner's choices"), error);
    if (status == PLEAT_OK)
        status = comm_agree(world, copy_names(world, choices, text, bytes, error), error);
    free(text);
    return status;
}
