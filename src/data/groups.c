#include "data/groups.h"

#include "base/memory.h"

static int compare_groups(const void *left, const void *right)
{
    const uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

pleat_status group_set_make(const pleat_dataset *data, const bool *marked, group_set *set,
                            pleat_error *error)
{
    const int64_t images = data->groups ? data->images.count : 0;
    *set = (group_set){.groups = memory_zeroed(images + 1, sizeof(uint64_t))};
    if (!set->groups)
        return FAIL_MEMORY(error, 8 * images, data->name);
    int64_t count = 0;
    for (int64_t i = 0; i < images; i++)
        if (!marked || marked[i])
            set->groups[count++] = data->groups[i];
    qsort(set->groups, (size_t)count, sizeof *set->groups, compare_groups);
    for (int64_t i = 0; i < count; i++)
        if (i == 0 || set->groups[i] != set->groups[i - 1])
            set->groups[set->count++] = set->groups[i];
    return PLEAT_OK;
}

pleat_status drop_idle_groups(pleat_dataset *data, bool has_splits, pleat_error *error)
{
    group_set distinct;
    TRY(group_set_make(data, NULL, &distinct, error));
    free(distinct.groups);
    if (has_splits || distinct.count < 2 || distinct.count == data->images.count) {
        free(data->groups);
        data->groups = NULL;
        data->grouped_by[0] = '\0';
    }
    return PLEAT_OK;
}

int64_t group_set_find(const group_set *set, uint64_t group)
{
    const uint64_t *found = set->count > 0 ? bsearch(&group, set->groups, (size_t)set->count,
                                                     sizeof group, compare_groups)
                                           : NULL;
    return found ? found - set->groups : -1;
}
