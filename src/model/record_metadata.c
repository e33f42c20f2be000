#include "model/record_metadata.h"

#include <stdio.h>

#include "base/memory.h"
#include "formats/json.h"

/* Each fingerprint is stored as its distance from the one before, in Base64 digits of 5 bits, low
 * ones first. A digit's sixth bit says that another follows. */
static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
enum { DIGIT_BITS = 5, MORE = 1 << DIGIT_BITS, MOST_DIGITS = FINGERPRINT_BITS / DIGIT_BITS };

/* So many take about 33 MB, which leaves room in a safetensors header for the most marks. */
enum { MOST_LISTED = 1 << 23 };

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

/* Marks are stored four to a hexadecimal digit, the first in its lowest bit. */
static const char mark_digits[] = "0123456789abcdef";
enum { DIGIT_MARKS = 4 };

static char *encode_marks(const training_record *record)
{
    image_marks marks;
    if (record_to_marks(record, &marks, NULL) != PLEAT_OK)
        return NULL;
    const int64_t length = ((int64_t)1 << marks.bits) / DIGIT_MARKS;
    char *text = memory_zeroed(length + 1, 1);
    for (int64_t i = 0; text && i < length; i++) {
        const uint8_t *four = marks.cells + i * DIGIT_MARKS;
        text[i] = mark_digits[four[0] | four[1] << 1 | four[2] << 2 | four[3] << 3];
    }
    free(marks.cells);
    return text;
}

char *record_to_json(const training_record *record, bool for_checkpoint)
{
    json_t *object = json_pack("{s:I, s:I}", "data", (json_int_t)record->source, "images",
                               (json_int_t)record->images);
    if (record->grouped_by[0])
        object = json_with(object, "grouped_by", json_string(record->grouped_by));
    if (record->labelled_by)
        object = json_with(object, KEY_LABELLED_BY, json_loads(record->labelled_by, 0, NULL));
    const bool listed = for_checkpoint && record->count <= MOST_LISTED;
    const training_record only_marks = {.marks = record->marks};
    if (!record->unlisted && listed)
        object = json_with(object, "fingerprints", json_from_owned_text(encode(record)));
    if (!record->unlisted && (!listed || record->marks.cells))
        object = json_with(object, "marks",
                           json_from_owned_text(encode_marks(listed ? &only_marks : record)));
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

static pleat_status decode_marks(const char *text, image_marks *marks, pleat_error *error)
{
    const int64_t count = DIGIT_MARKS * (int64_t)strlen(text);
    if (count == 0)
        return PLEAT_OK;
    if (count & (count - 1) || count > 1 << MOST_MARK_BITS || text[strspn(text, mark_digits)])
        return damaged(error);
    TRY(marks_alloc(__builtin_ctzll((uint64_t)count), marks, error));
    for (int64_t i = 0; i < count; i++) {
        const int64_t digit = strchr(mark_digits, text[i / DIGIT_MARKS]) - mark_digits;
        marks->cells[i] = digit >> i % DIGIT_MARKS & 1;
    }
    return PLEAT_OK;
}

static pleat_status take_record(const json_t *object, training_record *record, pleat_error *error)
{
    const json_t *source = json_object_get(object, "data"),
                 *images = json_object_get(object, "images"),
                 *list = json_object_get(object, "fingerprints"),
                 *marks = json_object_get(object, "marks");
    if (!json_is_integer(source) || !json_is_integer(images) || (list && !json_is_string(list)) ||
        (marks && !json_is_string(marks)))
        return damaged(error);
    record->source = (uint64_t)json_integer_value(source);
    record->images = json_integer_value(images);
    const char *column = json_string_value(json_object_get(object, "grouped_by"));
    if (column && strlen(column) >= sizeof record->grouped_by)
        return damaged(error);
    snprintf(record->grouped_by, sizeof record->grouped_by, "%s", column ? column : "");
    json_t *options = json_object_get(object, KEY_LABELLED_BY);
    if (options && !json_is_object(options))
        return damaged(error);
    if (options && !(record->labelled_by = json_to_text(json_incref(options), 9)))
        return FAIL_MEMORY(error, 1024, KEY_TRAINED_ON);
    record->unlisted = !list && !marks;
    if (marks)
        TRY(decode_marks(json_string_value(marks), &record->marks, error));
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
