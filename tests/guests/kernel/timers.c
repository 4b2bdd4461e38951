#include "show.h"

static volatile int rings;
static int ends[2];
static void ring(int signal) { rings++; }
static void feed(int signal) { write(ends[1], "x", 1); }
static void after(int which, int microseconds) { setitimer(which, &(struct itimerval){.it_value = {0, microseconds}}, 0); }

int main(void) {
    struct timespec left, start, end;
    timer_t timer;
    char byte;
    signal(SIGALRM, ring), signal(SIGPROF, ring);
    SHOW(alarm(100));
    SHOW(alarm(0));
    after(ITIMER_REAL, 50), after(ITIMER_PROF, 100);
    while (rings < 2) {}
    after(ITIMER_REAL, 50000);
    SHOW(nanosleep(&(struct timespec){100}, &left));
    SHOW(left.tv_sec);
    clock_gettime(CLOCK_MONOTONIC, &start);
    SHOW(timer_create(CLOCK_MONOTONIC, 0, &timer));
    SHOW(timer_settime(timer, 0, &(struct itimerspec){{0, 30000000}, {0, 30000000}}, 0));
    SHOW(pause() + pause());
    SHOW(timer_delete(timer));
    clock_gettime(CLOCK_MONOTONIC, &end);
    SHOW((end.tv_sec - start.tv_sec) * 1e9 + end.tv_nsec - start.tv_nsec >= 6e7);
    pipe(ends);
    signal(SIGALRM, feed);
    after(ITIMER_REAL, 20000);
    SHOW(read(ends[0], &byte, 1));
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = ring}, 0);
    after(ITIMER_REAL, 50000);
    SHOW(read(ends[0], &byte, 1));
    signal(SIGALRM, SIG_DFL);
    fflush(stdout);
    after(ITIMER_REAL, 100);
    for (;;) {}
}
