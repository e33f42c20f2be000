#include "runtime/choices.h"

#include "base/memory.h"

static pleat_status add_names(const char *text, int64_t bytes, name_list *all, pleat_error *error)
{
    for (const char *name = text; name < text + bytes; name += strlen(name) + 1)
        TRY(names_add(all, name, error));
    return PLEAT_OK;
}

pleat_status share_choices(const comm *world, int root, const name_list *own, name_list *all,
                           pleat_error *error)
{
    const int64_t count = world->rank == root ? own->count : 0;
    int64_t bytes = 0;
    for (int64_t i = 0; i < count; i++)
        bytes += (int64_t)strlen(own->items[i]) + 1;
    comm_broadcast(world, &bytes, sizeof bytes, root);
    char *text = memory_alloc(bytes);
    pleat_status status = comm_agree(
        world, text ? PLEAT_OK : FAIL_MEMORY(error, bytes, "the tuner's choices"), error);
    if (status == PLEAT_OK) {
        char *end = text;
        for (int64_t i = 0; i < count; i++)
            end = stpcpy(end, own->items[i]) + 1;
        comm_broadcast(world, text, bytes, root);
        status = comm_agree(world, add_names(text, bytes, all, error), error);
    }
    free(text);
    return status;
}
