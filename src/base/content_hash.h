/* A quick hash of many bytes. Stored models hold its results, so it must never change. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Each step is a bijection of the state, so a change to one word always changes the result. */
static inline uint64_t hash_word(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15U;
    return hash ^ hash >> 32;
}

static inline uint64_t hash_content(uint64_t hash, const void *bytes, size_t size)
{
    uint64_t word, tail = 0;
    size_t at = 0;
    for (; at + sizeof word <= size; at += sizeof word) {
        memcpy(&word, (const char *)bytes + at, sizeof word);
        hash = hash_word(hash, word);
    }
    memcpy(&tail, (const char *)bytes + at, size - at);
    return hash_word(hash_word(hash, tail), size);
}
