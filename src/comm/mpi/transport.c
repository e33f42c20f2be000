/* The calls to MPI that move tensors and write files. */
#include "comm/transport.h"

#include <pleat/mpi.h>

#include "base/bf16.h"
#include "comm/mpi/failure.h"

typedef union {
    transport_handle plain;
    MPI_Comm comm;
    MPI_Request request;
    MPI_File file;
} handle;

_Static_assert(sizeof(handle) == sizeof(transport_handle), "MPI's handles must fit in a pointer");

static MPI_Comm comm_of(transport_handle group)
{
    return (handle){group}.comm;
}

static transport_handle split(transport_handle group, int color, int *rank, int *size)
{
    handle part = {{0}};
    if (color == SAME_NODE)
        MPI_Comm_split_type(comm_of(group), MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &part.comm);
    else
        MPI_Comm_split(comm_of(group), color, 0, &part.comm);
    MPI_Comm_set_errhandler(part.comm, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_rank(part.comm, rank);
    MPI_Comm_size(part.comm, size);
    return part.plain;
}

static void release(transport_handle group)
{
    int ended;
    MPI_Finalized(&ended);
    if (!ended)
        MPI_Comm_free(&(MPI_Comm){comm_of(group)});
}

/* NOLINTNEXTLINE(readability-non-const-parameter): it is an MPI_User_function */
static void add_bf16(void *terms, void *sums, int *count, MPI_Datatype *type)
{
    const bf16 *from = terms;
    bf16 *to = sums;
    for (int i = 0; i < *count; i++)
        to[i] = bf16_from_float(bf16_to_float(from[i]) + bf16_to_float(to[i]));
}

/* The analyser looks for each request's wait in the same function; has_ended does that. */
/* NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker) */
static transport_handle send(transport_handle group, const void *bytes, int size, int to, int tag)
{
    handle started = {{0}};
    MPI_Isend(bytes, size, MPI_BYTE, to, tag, comm_of(group), &started.request);
    return started.plain;
}

static transport_handle receive(transport_handle group, void *bytes, int size, int from, int tag)
{
    handle started = {{0}};
    MPI_Irecv(bytes, size, MPI_BYTE, from, tag, comm_of(group), &started.request);
    return started.plain;
}

static transport_handle broadcast(transport_handle group, void *bytes, int size, int root)
{
    handle started = {{0}};
    MPI_Ibcast(bytes, size, MPI_BYTE, root, comm_of(group), &started.request);
    return started.plain;
}

static transport_handle all_reduce(transport_handle group, void *values, int count, reduction how)
{
    handle started = {{0}};
    MPI_Op op = how == MAX_INT64 ? MPI_MAX : MPI_SUM;
    if (how == SUM_BF16)
        MPI_Op_create(add_bf16, true, &op);
    MPI_Datatype type = how == SUM_BF16      ? MPI_UINT16_T
                        : how == SUM_FLOATS  ? MPI_FLOAT
                        : how == SUM_DOUBLES ? MPI_DOUBLE
                                             : MPI_INT64_T;
    MPI_Iallreduce(MPI_IN_PLACE, values, count, type, op, comm_of(group), &started.request);
    /* That only marks it: MPI keeps it until the request has ended. */
    if (how == SUM_BF16)
        MPI_Op_free(&op);
    return started.plain;
}
/* NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker) */

static bool has_ended(transport_handle *request)
{
    handle tested = {*request};
    int ended;
    MPI_Test(&tested.request, &ended, MPI_STATUS_IGNORE);
    *request = tested.plain;
    return ended;
}

static pleat_status file_status(int code, pleat_error *error)
{
    if (code == MPI_SUCCESS)
        return PLEAT_OK;
    char cause[MPI_MAX_ERROR_STRING];
    int kind, length;
    MPI_Error_class(code, &kind);
    MPI_Error_string(kind, cause, &length);
    return mpi_failure(PLEAT_ERROR_IO, cause, error);
}

static pleat_status open_file(transport_handle group, const char *path, transport_handle *file,
                              pleat_error *error)
{
    handle opened = {{0}};
    const int code =
        MPI_File_open(comm_of(group), path, MPI_MODE_WRONLY, MPI_INFO_NULL, &opened.file);
    *file = opened.plain;
    return file_status(code, error);
}

static pleat_status write_file(transport_handle file, int64_t offset, const void *bytes, int size,
                               pleat_error *error)
{
    MPI_Status status;
    int written = 0;
    const int code = MPI_File_write_at((handle){file}.file, offset, bytes, size, MPI_BYTE, &status);
    if (code != MPI_SUCCESS)
        return file_status(code, error);
    MPI_Get_count(&status, MPI_BYTE, &written);
    return written == size
               ? PLEAT_OK
               : mpi_failure(PLEAT_ERROR_IO, "a write fell short; is the disk full?", error);
}

static pleat_status close_file(transport_handle file, pleat_error *error)
{
    handle open = {file};
    const int synced = MPI_File_sync(open.file), closed = MPI_File_close(&open.file);
    return file_status(synced != MPI_SUCCESS ? synced : closed, error);
}

static const transport mpi = {PLEAT_VERSION, split,     release,   send,       receive,   broadcast,
                              all_reduce,    has_ended, open_file, write_file, close_file};

pleat_status pleat_mpi_context_create(MPI_Comm ranks, const pleat_context_options *options,
                                      pleat_context **context, pleat_error *error)
{
    if (context)
        *context = NULL;
    const pleat_status usable = mpi_check_ranks(ranks, error);
    if (usable != PLEAT_OK)
        return usable;
    handle group = {{0}};
    group.comm = ranks;
    return pleat_private_context_create(&mpi, group.plain, options, context, error);
}
