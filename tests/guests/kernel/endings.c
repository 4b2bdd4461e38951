#include "show.h"
#include <sys/random.h>
#include <sys/socket.h>

#define WHEN(name) if (!strcmp(argv[1], name))

int main(int argc, char **argv) {
    struct timespec now;
    long random;
    WHEN("fork") fork();
    WHEN("exec") execl(argv[0], argv[0], "none", NULL);
    WHEN("socket") socket(AF_INET, SOCK_STREAM, 0);
    WHEN("open") return open(argv[2], O_RDONLY) < 0 ? errno : 0;
    WHEN("pause") pause();
    WHEN("abort") abort();
    WHEN("sparse") syscall(SYS_lseek, 1, 0x7fffffff, SEEK_SET), write(1, "x", 1);
    WHEN("chance") {
        getrandom(&random, sizeof random, 0), sleep(1000), clock_gettime(CLOCK_REALTIME, &now);
        printf("%ld %ld %d %ld\n", (long)now.tv_sec, now.tv_nsec, getpid(), random);
    }
}
