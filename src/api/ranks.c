#include <pleat/ranks.h>

#include "api/api.h"
#include "backend/context.h"
#include "comm/sameness.h"
#include "model/save.h"

pleat_status pleat_ranks_check_same(pleat_context *context, const char *subject, const char *text,
                                    pleat_error *error)
{
    REQUIRE(context);
    REQUIRE(subject);
    REQUIRE(text);
    return comm_check_same(&context->world, subject, text, error);
}

pleat_status pleat_ranks_check_file(pleat_context *context, const char *path, pleat_error *error)
{
    REQUIRE(context);
    REQUIRE(path);
    return comm_check_same_file(&context->world, path, error);
}

pleat_status pleat_ranks_check_save(pleat_context *context, const pleat_model *model,
                                    const char *path, pleat_error *error)
{
    REQUIRE(context);
    REQUIRE(model);
    REQUIRE(path);
    return model_check_save(context, model, path, error);
}
