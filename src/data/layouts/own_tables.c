#include "data/layouts/own_tables.h"

#include <string.h>

#include "base/text.h"
#include "formats/reader.h"

bool is_own_table(const char *path)
{
    reader in;
    char head[sizeof in.head + 1] = "";
    const bool is_open = reader_open(path, &in, NULL) == PLEAT_OK;
    /* Without quotes, byte-order marks, the zeros of UTF-16, and a first column with no name. */
    for (int64_t i = 0, length = 0; is_open && i < in.head_size; i++) {
        const uint8_t byte = in.head[i];
        const bool parts = byte == ',' || byte == ';' || byte == '\t';
        if (parts ? length > 0 : byte > 0 && byte < 0x80 && byte != '"')
            head[length++] = (char)(parts ? ',' : byte);
    }
    reader_close(&in);
    return text_starts_with(head, "input,index,") ||
           text_starts_with(head, "step,epoch,loss,learning_rate,");
}
