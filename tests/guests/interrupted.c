/* A fault in `limit` makes the first loop longer, so the timer strikes elsewhere in the second. Both runs see it once. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>
volatile int input = 5, alarms;
int limit, sum, after, seen;
static void on_alarm(int number) { alarms++; }
__attribute__((noinline)) static void add(int amount) { after += amount; }
int main(int argc, char **argv) {
    signal(SIGALRM, on_alarm);
    struct itimerval timer = {{0, 0}, {0, atoi(argv[1])}};
    setitimer(ITIMER_REAL, &timer, 0);
    limit = input;
    for (int i = 0; i < limit; i++) sum += i * input;
    for (int j = 0; j < 3000; j++) add(j);
    seen = alarms;
    printf("%d %d %d\n", sum, after, seen);
    return 0;
}
