#include "io/record_metadata.h"

#include "base/memory.h"
#include "io/json.h"

/* Each fingerprint is stored as its distance from the one before, in Base64 digits of 5 bits, low
 * ones first. A digit's sixth bit says that another follows. */
static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
enum { DIGIT_BITS = 5, MORE = 1 << DIGIT_BITS, MOST_DIGITS = FINGERPRINT_BITS / DIGIT_BITS };

/* So many take about 65 MB, which leaves room in a safetensors header. */
enum { MOST_LISTED = 1 << 24 };

static char *encode(const training_record *record)
{
    char *text = memory_zeroed(record->count + 1, MOST_DIGITS), *next = text;
    for (int64_t i = 0; text && i < record->count; i++) {
        uint64_t gap = record->fingerprints[i] - (i > 0 ? record->fingerprints[i - 1] : 0);
        for (; gap >= MORE; gap /= MORE)
            *next++ = digits[MORE + gap % MORE];
        *next++ = digits[gap];
    }
    return text;
}

char *record_to_json(const training_record *record)
{
    json_t *object = json_pack("{s:I, s:I}", "data", (json_int_t)record->source, "images",
                               (json_int_t)record->images);
    if (!record->unlisted && record->count <= MOST_LISTED)
        object = json_with(object, "fingerprints", json_from_owned_text(encode(record)));
    return json_to_text(object, 17);
}

static pleat_status damaged(pleat_error *error)
{
    return FAIL(error, PLEAT_ERROR_DATA, KEY_TRAINED_ON " is damaged");
}

static pleat_status decode(const char *text, training_record *record, pleat_error *error)
{
    int64_t count = 0;
    for (const char *next = text; *next; next++)
        count += memchr(digits, *next, MORE) != NULL;
    if (count > MOST_LISTED)
        return damaged(error);
    record->fingerprints = memory_zeroed(count, sizeof *record->fingerprints);
    if (!record->fingerprints)
        return FAIL_MEMORY(error, 8 * count, KEY_TRAINED_ON);
    uint64_t sum = 0;
    int place = 0;
    for (; *text; text++) {
        const char *digit = strchr(digits, *text);
        if (!digit || place == MOST_DIGITS)
            return damaged(error);
        sum += (uint64_t)((digit - digits) % MORE) << (DIGIT_BITS * place);
        place = digit - digits < MORE ? 0 : place + 1;
        if (sum >> FINGERPRINT_BITS)
            return damaged(error);
        if (place == 0)
            record->fingerprints[record->count++] = sum;
    }
    return place == 0 ? PLEAT_OK : damaged(error);
}

static pleat_status take_record(const json_t *object, training_record *record, pleat_error *error)
{
    const json_t *source = json_object_get(object, "data"),
                 *images = json_object_get(object, "images"),
                 *list = json_object_get(object, "fingerprints");
    if (!json_is_integer(source) || !json_is_integer(images) || (list && !json_is_string(list)))
        return damaged(error);
    record->source = (uint64_t)json_integer_value(source);
    record->images = json_integer_value(images);
    record->unlisted = !list;
    return list ? decode(json_string_value(list), record, error) : PLEAT_OK;
}

pleat_status record_from_json(const char *text, training_record *record, pleat_error *error)
{
    json_t *object;
    TRY(json_parse(slice_of(text), KEY_TRAINED_ON, &object, error));
    const pleat_status status = take_record(object, record, error);
    json_decref(object);
    return status;
}
