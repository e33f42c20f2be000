#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cli.h"

void describe_error(pleat_error *error, pleat_status status, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(error->message, sizeof error->message, format, args);
    va_end(args);
    error->status = status;
}

void print_own_notice(const char *text)
{
    if (events_are_enabled())
        print_event("notice", text, NULL);
    else
        fprintf(stderr, "pleat: %s\n", printable(text).chars);
}

/* Work that is repeated, as scoring is after each epoch, has its say once. */
void print_notice(void *unused, const char *text)
{
    static _Thread_local char last[1024];
    if (launch_leads() && strcmp(text, last) != 0)
        print_own_notice(text);
    snprintf(last, sizeof last, "%.1023s", text);
}

void print_failure(pleat_status status, const char *text)
{
    if (events_are_enabled())
        print_event("error", text, json_pack("{s:i}", "status", (int)status));
    else
        fprintf(stderr, "pleat: %s\n", printable(text).chars);
}

void notice(const char *format, ...)
{
    printable_text text;
    va_list args;
    va_start(args, format);
    vsnprintf(text.chars, sizeof text.chars, format, args);
    va_end(args);
    print_notice(NULL, text.chars);
}

void prepare_streams(void)
{
    signal(SIGPIPE, SIG_IGN);
    /* Else the next file to be opened would take a closed stream's number, and get its text. */
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            open("/dev/null", O_RDONLY);
}

bool has_lost_its_reader(FILE *stream)
{
    struct pollfd end = {.fd = fileno(stream)};
    return poll(&end, 1, 0) > 0 && (end.revents & (POLLERR | POLLHUP));
}

pleat_status flush_output(pleat_error *error)
{
    const bool failed = fflush(stdout) != 0 || ferror(stdout);
    const int code = errno;
    return failed && !has_lost_its_reader(stdout)
               ? FAILURE(error, PLEAT_ERROR_IO, "cannot write to standard output: %s",
                         strerror(code))
               : PLEAT_OK;
}

json_t *json_number(double value)
{
    return isfinite(value) ? json_real(value) : json_null();
}

json_t *json_class_names(const pleat_model *model)
{
    const pleat_model_info *info = pleat_model_get_info(model);
    json_t *names = json_array();
    for (int64_t i = 0; i < info->labels; i++)
        json_array_append_new(names, json_text(info->label_names[i]));
    return names;
}

json_t *json_joined(json_t *object, json_t *more)
{
    if (json_object_update(object, more) != 0) {
        json_decref(object);
        object = NULL;
    }
    json_decref(more);
    return object;
}

void print_shape(const pleat_tensor *t, const pleat_model_end *end)
{
    static const char *const orders[][3] = {{"NCW", "NCHW", "NCDHW"}, {"NWC", "NHWC", "NDHWC"}};
    for (int64_t axis = 0; axis < t->rank; axis++)
        printf("%s%" PRId64, axis ? "x" : "", t->shape[axis]);
    if (end->has_batch && t->rank >= 3 && t->rank <= 5)
        printf(" in %s order", orders[end->channels_last != 0][t->rank - 3]);
    puts(t->rank ? "" : "a scalar");
}
