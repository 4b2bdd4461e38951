/* All that a shortcut could overlook: handlers, the clock, a timer, files, remapped pages, and code read as data. */
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

static sigjmp_buf recovery;
static volatile int caught, ticks, sink;

static void on_fault(int number) { if (++caught < 9) siglongjmp(recovery, 1); _exit(number); }
static void on_tick(int number) { ticks += number; }
__attribute__((noinline)) static int work(int rounds) {
    int sum = 0;
    for (int i = 0; i < rounds; i++) sum += sink + (i % 3 ? i : sink++);
    return sum;
}

int main(void) {
    char text[32];
    int own_bytes = 0, masked = 0;
    struct timespec now;
    signal(SIGSEGV, on_fault);
    signal(SIGILL, on_fault);
    signal(SIGALRM, on_tick);
    for (int i = 0; i < 24; i++) own_bytes += ((volatile unsigned char *)work)[i] & 3;
    for (volatile int round = 0; round < 3; round++) {
        char *page = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        masked += page[8] + (work(40) & 1);
        page[8] = round + 1;
        munmap(page, 4096);
        if (!sigsetjmp(recovery, 1)) sink = page[8];
    }
    FILE *file = fopen("scratch", "w+");
    fprintf(file, "%d\n", work(60) / 64);
    work(100);
    rewind(file);
    fgets(text, sizeof text, file);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 2}}, 0);
    while (!ticks) masked++;
    work(100);
    clock_gettime(CLOCK_MONOTONIC, &now);
    printf("caught %d, %d %d %ld %s", caught, own_bytes, masked / 4, now.tv_nsec / 8 % 4, text);
}
