#include "formats/class_name.h"

#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "base/text.h"

static utf8proc_int32_t plain_space(utf8proc_int32_t point, void *unused)
{
    return utf8proc_category(point) == UTF8PROC_CATEGORY_ZS ? ' ' : point;
}

static pleat_status add_mapped(name_list *names, const char *name, utf8proc_option_t more,
                               pleat_error *error)
{
    utf8proc_uint8_t *mapped;
    const utf8proc_ssize_t length = utf8proc_map_custom(
        (const utf8proc_uint8_t *)name, 0, &mapped,
        UTF8PROC_NULLTERM | UTF8PROC_STABLE | UTF8PROC_COMPOSE | more, plain_space, NULL);
    if (length == UTF8PROC_ERROR_NOMEM)
        return FAIL_MEMORY(error, strlen(name), "a name");
    if (length < 0)
        return FAIL(error, PLEAT_ERROR_DATA, "the name '%s' is not UTF-8", name);
    const slice inner = slice_trim((slice){(const char *)mapped, length});
    mapped[inner.start + inner.length - (const char *)mapped] = '\0';
    const pleat_status status = names_add(names, inner.length > 0 ? inner.start : name, error);
    free(mapped);
    return status;
}

pleat_status names_add_tidy(name_list *names, const char *name, pleat_error *error)
{
    return add_mapped(names, name, 0, error);
}

pleat_status names_add_folded(name_list *names, const char *name, pleat_error *error)
{
    TRY(add_mapped(names, name, UTF8PROC_COMPAT | UTF8PROC_CASEFOLD | UTF8PROC_IGNORE, error));
    char *folded = names->items[names->count - 1];
    for (size_t end = strlen(folded); end > 1 && strchr(".,;", folded[end - 1]);)
        folded[--end] = '\0';
    return PLEAT_OK;
}
