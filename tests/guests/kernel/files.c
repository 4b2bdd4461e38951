#include "show.h"
#include <sys/ioctl.h>
#include <sys/uio.h>

int main(void) {
    char text[32] = "";
    struct stat status;
    int fd = SHOW(open("new", O_RDWR | O_CREAT | O_EXCL, 0640));
    SHOW(open("new", O_RDWR | O_CREAT | O_EXCL, 0640));
    SHOW(writev(fd, (struct iovec[]){{"ab", 2}, {"", 0}, {"cde", 3}}, 3));
    SHOW(lseek(dup(fd), 70000, SEEK_END));
    SHOW(write(fd, "far", 3));
    SHOW(pwrite(fd, "straddles", 9, 32764));
    SHOW(lseek(fd, -1, SEEK_SET));
    SHOW(fstat(fd, &status));
    printf("%o %ld\n", status.st_mode, (long)status.st_size);
    SHOW(fcntl(fd, F_SETFL, O_APPEND));
    SHOW(fcntl(4, F_GETFL) & (O_APPEND | O_ACCMODE));
    SHOW(fcntl(fd, F_DUPFD_CLOEXEC, 10));
    SHOW(fcntl(10, F_GETFD));
    SHOW(dup2(10, 4));
    SHOW(pwrite(fd, "end", 3, 0));
    SHOW(isatty(fd));
    SHOW(fd = open("input", O_RDWR));
    SHOW(readv(fd, (struct iovec[]){{text, 2}, {text + 2, 3}}, 2));
    SHOW(write(fd, "!", 1));
    SHOW(truncate("input", 8));
    SHOW(read(open("/dev/stdin", O_RDONLY), text + 5, 4));
    SHOW(read(open("/dev/zero", O_RDONLY), text + 20, 4));
    SHOW(write(open("/dev/full", O_WRONLY), text, 4));
    SHOW(lseek(0, 0, SEEK_END));
    SHOW(close(99));
    puts(text);
}
