/* Hashes that tell samples by their content. Saved models hold them, so they may never change. */
#pragma once

#include "base/content_hash.h"
#include "formats/opened_file.h"

/* A hash of FINGERPRINT_BITS. */
uint64_t fingerprint_bytes(uint64_t seed, const void *bytes, int64_t size);

/* From a file's size and its first and last 4 KiB, which are read for its header anyway. */
uint64_t fingerprint_opened(const opened_file *file);
pleat_status fingerprint_file(const char *path, uint64_t *fingerprint, pleat_error *error);
