/* Takes all that it can get of one thing, and prints how much that was. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

static char block[1 << 20];

static int map(size_t size, int protection) {
    return mmap(NULL, size, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED;
}

int main(int argc, char **argv) {
    const char *what = argv[1];
    char name[32];
    int count = 0, ends[2];
    sigset_t all;
    timer_t timer;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    if (!strcmp(what, "steps")) for (;;) continue;
    if (!strcmp(what, "memory")) while (map(64 << 20, PROT_READ | PROT_WRITE)) count++;
    if (!strcmp(what, "mappings")) while (map(4096, count & 1)) count++;
    if (!strcmp(what, "code")) while (map(1 << 30, PROT_READ | PROT_EXEC)) count++;
    if (!strcmp(what, "hole")) pwrite(1, "x", 1, 1L << 40);
    if (!strcmp(what, "output")) while (write(1, block, sizeof block) > 0) count++;
    if (!strcmp(what, "reading")) for (int zero = open("/dev/zero", O_RDONLY); read(zero, block, sizeof block);) count++;
    if (!strcmp(what, "descriptors")) while (dup(0) >= 0) count++;
    if (!strcmp(what, "pipes")) while (!pipe2(ends, O_NONBLOCK)) count += write(ends[1], block, sizeof block) > 0;
    if (!strcmp(what, "files")) while (sprintf(name, "/tmp/flood%d", count), !close(creat(name, 0600))) count++;
    if (!strcmp(what, "paths")) while (sprintf(name, "/flood%d", count), access(name, F_OK)) count++;
    if (!strcmp(what, "signals") && !setrlimit(RLIMIT_SIGPENDING, &(struct rlimit){300, 300}))
        while (!sigqueue(getpid(), SIGRTMIN, (union sigval){0})) count++;
    if (!strcmp(what, "timers")) while (!timer_create(CLOCK_MONOTONIC, NULL, &timer)) count++;
    printf("%d\n", count);
}
