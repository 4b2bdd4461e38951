/* Variables of each kind, printed so that a fault in one shows as itself. */
#include <stdio.h>
#include <time.h>

struct { int level : 5, mode : 3; float gain; } settings;
struct point { short x, y; } path[4];
double speed;
int ticks, seen;

__attribute__((noinline)) static void fill(int *target, int value) { *(volatile int *)target = value; }

__attribute__((noipa)) static int triple(int given) {
    int result = given * 3;
    __asm__ volatile("" : "+r"(result));
    seen += result;
    return result;
}

int main(void) {
    int filled;
    settings.level = 3;
    settings.mode = 1;
    settings.gain = 1.5f;
    speed = 10;
    __asm__ volatile("" ::: "memory");
    for (ticks = 0; ticks < 4; ticks++) {
        fill(&filled, ticks);
        path[ticks].y = triple(filled);
        __asm__ volatile("" ::: "memory");
        nanosleep(&(struct timespec){0, 1000000}, 0);
    }
    printf("%d %d %g %g, %d %d %d %d, %d\n", settings.level, settings.mode, settings.gain, speed, path[0].y, path[1].y,
           path[2].y, path[3].y, seen);
}
