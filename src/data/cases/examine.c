#include "data/cases/examine.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "data/cases/labels.h"

static sizes_text format_size(tensor_shape shape)
{
    return format_sizes(shape.size + (shape.d == 1), SPATIAL_AXES - (shape.d == 1));
}

/* Programs that are not told where an array lies put it at the origin, in steps of 1 mm. */
static bool has_place(const scan_geometry *geometry)
{
    bool is_default = true;
    for (int i = 0; i < SPATIAL_AXES; i++)
        is_default &= geometry->origin[i] == 0 && fabs(geometry->steps[i][2 - i]) == 1 &&
                      geometry->spacing[i] == 1;
    return geometry->orientation.toward[0] && !is_default;
}

static bool has_same_size(tensor_shape a, tensor_shape b)
{
    a.c = b.c;
    return same_shape(a, b);
}

static bool is_enlarged(tensor_shape large, tensor_shape small)
{
    return large.h % small.h == 0 && large.w % small.w == 0 && large.d % small.d == 0 &&
           large.h / small.h == large.w / small.w && large.w > small.w;
}

/* A mask that fills the same box in space is turned to its scan. Any other goes voxel by voxel. */
static pleat_status align_mask(const scan *image, const scan *mask, case_facts *facts,
                               pleat_error *error)
{
    const scan_geometry *own = &image->geometry, *other = &mask->geometry;
    const double distance = geometry_distance(image->shape, own, mask->shape, other);
    if (distance < 0.5) {
        facts->answer_turn = turn_between(other->orientation, own->orientation);
        return PLEAT_OK;
    }
    const bool sizes_agree = has_same_size(image->shape, mask->shape),
               have_places = has_place(own) && has_place(other);
    if (!sizes_agree && isinf(distance))
        return FAIL(
            error, PLEAT_ERROR_DATA, "%s: the mask's size is %s, but that of %s is %s%s",
            mask->path, format_size(mask->shape).chars, image->path,
            format_size(image->shape).chars,
            is_enlarged(mask->shape, image->shape)
                ? "; pass --task image if it is a target for super-resolution, or else resize it"
                : "");
    if (!sizes_agree ||
        (have_places && strcmp(own->orientation.toward, other->orientation.toward) != 0))
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: the mask is stored as %s and %s as %s, and their headers put them in "
                    "different places, so there is no telling which voxels belong together",
                    mask->path, orientation_reversed(other->orientation).toward, image->path,
                    orientation_reversed(own->orientation).toward);
    facts->answer_lies_elsewhere = have_places;
    return PLEAT_OK;
}

static pleat_status align_target(const scan *image, const scan *target, case_facts *facts,
                                 pleat_error *error)
{
    const scan_geometry *own = &image->geometry, *other = &target->geometry;
    if ((has_place(own) && has_place(other)) ||
        geometry_distance(image->shape, own, target->shape, other) < 0.5)
        facts->answer_turn = turn_between(other->orientation, own->orientation);
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        if (target->shape.size[facts->answer_turn.from[axis]] % image->shape.size[axis] != 0 ||
            (image->shape.d == 1) != (target->shape.d == 1))
            return FAIL(error, PLEAT_ERROR_DATA,
                        "%s: the target's size, %s, is no whole multiple of that of %s, %s",
                        target->path, format_size(target->shape).chars, image->path,
                        format_size(image->shape).chars);
    return PLEAT_OK;
}

static pleat_status summarize(scan *image, channel_summary *channels, uint64_t *fingerprint,
                              pleat_error *error)
{
    if (image->shape.c > MAX_SCAN_CHANNELS)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: it has %" PRId64 " channels, over the limit of %d", image->path,
                    image->shape.c, MAX_SCAN_CHANNELS);
    return summarize_scan(image, channels, fingerprint, error);
}

/* A mask comes first, since its size tells the channels of an array or a stack from its depth. */
static pleat_status open_both(const pleat_dataset *data, const one_case *c, scan *image,
                              scan *answer, pleat_error *error)
{
    if (data->cases->task == PLEAT_TASK_IMAGE) {
        TRY(case_open_scan(data, c, (tensor_shape){0}, image, error));
        return case_open_answer(data, c, (tensor_shape){.size = {image->shape.d == 1}}, answer,
                                error);
    }
    TRY(case_open_answer(data, c, (tensor_shape){0}, answer, error));
    tensor_shape expected = answer->shape;
    expected.c = data->cases->declared.channels.count;
    return case_open_scan(data, c, expected, image, error);
}

/* Changes nothing if the file has no alpha. */
static pleat_status reopen_with_alpha(const pleat_dataset *data, const one_case *c, scan *image,
                                      case_facts *facts, pleat_error *error)
{
    scan wider = {0};
    tensor_shape expected = image->shape;
    expected.c++;
    const pleat_status status = case_open_scan(data, c, expected, &wider, error);
    facts->has_alpha = status == PLEAT_OK && same_shape(wider.shape, expected);
    scan_close(facts->has_alpha ? image : &wider);
    if (facts->has_alpha)
        *image = wider;
    return status == PLEAT_ERROR_MEMORY ? status : PLEAT_OK;
}

static pleat_status examine(const pleat_dataset *data, const one_case *c, scan *image, scan *answer,
                            case_findings *found)
{
    pleat_error *error = &found->fault;
    case_facts *facts = &found->facts;
    const bool has_mask = data->cases->task == PLEAT_TASK_SEGMENT;
    TRY(open_both(data, c, image, answer, error));
    facts->shape = image->shape;
    facts->geometry = image->geometry;
    facts->answer_shape = answer->shape;
    facts->answer_turn = turn_between((scan_orientation){0}, (scan_orientation){0});
    facts->white = scan_white(image);
    facts->answer_white = scan_white(answer);
    TRY((has_mask ? align_mask : align_target)(image, answer, facts, error));
    TRY(scan_check_same_ground(image, answer, error));
    facts->is_picture = (facts->shape.c == 1 || facts->shape.c == 3) &&
                        scan_adapt_channels(image, facts->shape.c == 1 ? 3 : 1) &&
                        scan_adapt_channels(image, facts->shape.c);
    if (has_mask && image->has_alpha)
        TRY(reopen_with_alpha(data, c, image, facts, error));
    TRY(summarize(image, found->channels, &facts->fingerprint, error));
    if (!has_mask)
        return summarize(answer, found->channels + facts->shape.c, NULL, error);
    found->palette = answer->palette;
    return count_labels(data, answer, facts, found->labels, error);
}

void examine_case(const pleat_dataset *data, const one_case *c, case_findings *found)
{
    scan image = {0}, answer = {0};
    found->fault.status = examine(data, c, &image, &answer, found);
    scan_close(&image);
    scan_close(&answer);
}
