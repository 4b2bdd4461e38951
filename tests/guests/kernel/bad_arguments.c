#include "show.h"
#include <sys/uio.h>

int main(void) {
    char *page = mmap(0, 8192, RW, ANONYMOUS, -1, 0), *edge = page + 4096;
    int fd = open("file", O_RDWR | O_CREAT, 0600);
    munmap(edge, 4096);
    memset(page, 'x', 4096);
    SHOW(write(fd, BAD, 1));
    SHOW(write(fd, BAD, 0));
    SHOW(write(-1, BAD, 1));
    SHOW(write(0, page, 1));
    SHOW(write(fd, page, 1 << 30));
    SHOW(write(fd, edge - 100, 200));
    SHOW(syscall(SYS_write, fd, page, -1L));
    SHOW(syscall(SYS_write, (long)(fd + (1LL << 32)), page, 1));
    SHOW(read(fd, BAD, 1));
    SHOW(pread(fd, BAD, 1, 0));
    SHOW(pread(fd, edge - 100, 200, 0));
    SHOW(pread(fd, page, 1, -1));
    SHOW(writev(fd, BAD, 1));
    SHOW(writev(fd, (void *)page, 1025));
    SHOW(writev(fd, (struct iovec[]){{page, -1}}, 1));
    SHOW(writev(fd, (struct iovec[]){{page, 4096}, {BAD, 1}, {page, 1}}, 3));
    SHOW(write(open("/dev/null", O_WRONLY), BAD, 5));
    int ends[2];
    SHOW(pipe(ends) + write(ends[1], "abc", 3) + write(ends[1], page + 8, 8192 + 10));
    memset(page, 'x', 4096);
    SHOW(open(BAD, O_RDONLY));
    SHOW(open(page, O_RDONLY));
    SHOW(open(edge - 10, O_RDONLY));
    SHOW(open("", O_RDONLY));
    SHOW(openat(fd, "x", O_RDONLY));
    SHOW(openat(77, "x", O_RDONLY));
    SHOW(syscall(SYS_fstat, fd, BAD));
    SHOW(syscall(SYS_rt_sigaction, 65, 0, 0, 8));
    SHOW(syscall(SYS_rt_sigprocmask, 7, page, 0, 8));
    SHOW(syscall(SYS_clock_gettime, 99, page));
    SHOW(syscall(SYS_nanosleep, page, 0));
    SHOW(syscall(SYS_execve, BAD, 0, 0));
    SHOW(syscall(SYS_wait4, -1, 0, 0, 0));
    SHOW(syscall(9999));
}
