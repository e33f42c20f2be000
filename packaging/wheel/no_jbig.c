/* What the wheel's libtiff links in place of JBIG-KIT, which is under the GPL. It refuses every
 * image. Nothing is lost: libtiff decodes JBIG only in whole strips, and pleat reads rows. */
#include <stddef.h>

enum { REFUSED = -1 };

int jbg_dec_in(void *state, unsigned char *data, size_t size, size_t *read)
{
    return REFUSED;
}

int jbg_newlen(unsigned char *data, size_t size)
{
    return REFUSED;
}

const char *jbg_strerror(int status)
{
    return "pleat has no JBIG decoder; save the image with another compression";
}

void jbg_dec_init(void *state)
{
}
void jbg_dec_free(void *state)
{
}

/* These are only for the linker. They would follow a decoding that succeeded, or write JBIG. */
#define NEVER_CALLED(name) \
    void name(void)        \
    {                      \
        __builtin_trap();  \
    }

NEVER_CALLED(jbg_dec_getimage)
NEVER_CALLED(jbg_dec_getsize)
NEVER_CALLED(jbg_enc_init)
NEVER_CALLED(jbg_enc_out)
NEVER_CALLED(jbg_enc_free)
