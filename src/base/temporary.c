#include "base/temporary.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/text.h"

#define PREFIX ".pleat-"
#define DATA_ENDING ".tmp"
#define LOCK_ENDING ".lock"

/* Some network file systems keep locks within each host, so another's file must also lie unchanged
 * for this long. */
enum { ABANDONED_SECONDS = 24 * 60 * 60 };

/* How this system's names start. Containers that share a kernel see each other's locks, so it is
 * the kernel's boot that counts, and only without that the host's name. */
typedef struct {
    char chars[sizeof PREFIX + 17];
} system_prefix;

static system_prefix own_prefix(void)
{
    char identity[256] = "";
    const int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    if (fd < 0 || read(fd, identity, sizeof identity) <= 0)
        gethostname(identity, sizeof identity);
    if (fd >= 0)
        close(fd);
    system_prefix prefix;
    snprintf(prefix.chars, sizeof prefix.chars, PREFIX "%016" PRIx64 "-",
             hash_bytes(HASH_START, identity, sizeof identity));
    return prefix;
}

static uint64_t unique_number(void)
{
    uint64_t number;
    if (getentropy(&number, sizeof number) == 0)
        return number;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return hash_bytes(HASH_START ^ (uint64_t)getpid(), &now, sizeof now);
}

/* `stem` is the length of the name without its ending. */
static bool is_abandoned(int folder, const char *name, int stem, const system_prefix *own)
{
    char lock_name[NAME_MAX + sizeof LOCK_ENDING];
    snprintf(lock_name, sizeof lock_name, "%.*s" LOCK_ENDING, stem, name);
    const int lock = openat(folder, lock_name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    const bool is_free = lock >= 0 && flock(lock, LOCK_SH | LOCK_NB) == 0,
               is_held = lock >= 0 && !is_free && errno == EWOULDBLOCK;
    if (lock >= 0)
        close(lock);
    if (is_held)
        return false;
    struct stat file;
    return (is_free && text_starts_with(name, own->chars)) ||
           (fstatat(folder, name, &file, AT_SYMLINK_NOFOLLOW) == 0 &&
            file.st_mtime < time(NULL) - ABANDONED_SECONDS);
}

/* An ending may go on, as in the files that MPI-IO puts beside the one that it writes. Returns
 * whether the folder had any temporary file. */
static bool clear_abandoned(DIR *folder, const char *ending, const system_prefix *own)
{
    bool found = false;
    rewinddir(folder);
    for (const struct dirent *entry; (entry = readdir(folder));) {
        const char *name = entry->d_name;
        if (!text_starts_with(name, PREFIX))
            continue;
        found = true;
        const size_t stem = strlen(PREFIX) + strspn(name + strlen(PREFIX), "0123456789abcdef-");
        if (text_starts_with(name + stem, ending) &&
            is_abandoned(dirfd(folder), name, (int)stem, own))
            unlinkat(dirfd(folder), name, 0);
    }
    return found;
}

/* Saving many files in one folder must not list it for each, so a thread that has listed a large
 * one passes over it for a number of saves in proportion. */
static bool was_cleared_lately(DIR *folder)
{
    enum { BYTES_FOR_A_SAVE = 16384 };
    static _Thread_local struct {
        dev_t device;
        ino_t inode;
        off_t saves_left;
    } last;
    struct stat now;
    if (fstat(dirfd(folder), &now) != 0)
        return false;
    if (now.st_dev == last.device && now.st_ino == last.inode && last.saves_left-- > 0)
        return true;
    last.device = now.st_dev;
    last.inode = now.st_ino;
    last.saves_left = now.st_size / BYTES_FOR_A_SAVE;
    return false;
}

/* Locks go last, since they tell whether the rest may go. */
static void clear_folder(const char *path, const system_prefix *own)
{
    DIR *folder = opendir(path[0] ? path : ".");
    if (!folder)
        return;
    if (!was_cleared_lately(folder) && clear_abandoned(folder, DATA_ENDING, own))
        clear_abandoned(folder, LOCK_ENDING, own);
    closedir(folder);
}

static void set_ending(temporary_file *file, const char *ending)
{
    memcpy(strrchr(file->path, '.'), ending, strlen(ending) + 1);
}

void temporary_release(temporary_file *file)
{
    if (file->lock < 0)
        return;
    close(file->lock);
    file->lock = -1;
    set_ending(file, LOCK_ENDING);
    unlink(file->path);
    set_ending(file, DATA_ENDING);
}

int temporary_create(const char *folder, temporary_file *file)
{
    enum { NEW_FILE = O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC };
    const system_prefix own = own_prefix();
    clear_folder(folder, &own);
    snprintf(file->path, sizeof file->path, "%s%s%016" PRIx64 LOCK_ENDING, folder, own.chars,
             unique_number());
    file->lock = open(file->path, NEW_FILE, 0666);
    if (file->lock < 0)
        return -1;
    /* With no lock file, only its age can condemn the data. */
    if (flock(file->lock, LOCK_EX | LOCK_NB) != 0)
        temporary_release(file);
    set_ending(file, DATA_ENDING);
    const int fd = open(file->path, NEW_FILE, 0666), code = errno;
    if (fd < 0)
        temporary_release(file);
    errno = code;
    return fd;
}
