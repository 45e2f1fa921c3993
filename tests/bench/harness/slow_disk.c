/* Preloaded, it adds 5 ms to each wait for the disk. */
#include <sys/syscall.h>
#include <unistd.h>

static int slowly(long call, int fd)
{
    usleep(5000);
    return (int)syscall(call, fd);
}

int fsync(int fd)
{
    return slowly(SYS_fsync, fd);
}

int fdatasync(int fildes)
{
    return slowly(SYS_fdatasync, fildes);
}

int syncfs(int fd)
{
    return slowly(SYS_syncfs, fd);
}
