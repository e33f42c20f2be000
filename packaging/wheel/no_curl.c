/* What the wheel's CFITSIO links in place of libcurl, which would bring some thirty libraries with
 * it. Nothing is lost: pleat gives CFITSIO files and never URLs. */
#include <stddef.h>

enum { REFUSED = 2 }; /* CURLE_FAILED_INIT */

int curl_global_init(long flags)
{
    return 0;
}

void curl_global_cleanup(void)
{
}

void *curl_easy_init(void)
{
    return NULL;
}

int curl_easy_setopt(void *handle, int option, ...)
{
    return REFUSED;
}

int curl_easy_perform(void *handle)
{
    return REFUSED;
}

void curl_easy_cleanup(void *handle)
{
}
