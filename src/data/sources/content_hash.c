#include "data/sources/content_hash.h"

#include "model/training_record.h"

_Static_assert(FILE_END_BYTES == 4096, "saved models hold hashes of these bytes");

uint64_t fingerprint_bytes(uint64_t seed, const void *bytes, int64_t size)
{
    return hash_content(seed, bytes, (size_t)size) >> (64 - FINGERPRINT_BITS);
}

uint64_t fingerprint_opened(const opened_file *file)
{
    return fingerprint_bytes(hash_word(0, (uint64_t)file->size), file->ends,
                             opened_file_held(file));
}

pleat_status fingerprint_file(const char *path, uint64_t *fingerprint, pleat_error *error)
{
    opened_file file;
    TRY(opened_file_open(path, &file, error));
    *fingerprint = fingerprint_opened(&file);
    opened_file_close(&file);
    return PLEAT_OK;
}
