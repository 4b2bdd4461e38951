/* A little of each kind of type, for damaging its debug information. */
#include <stdio.h>

enum mode { IDLE, HEATING };
struct history {
    int last[2][2];
    unsigned count : 5, is_full : 1;
    union { float level; char bytes[4]; };
    struct history *next;
} past;
int sensor, filtered = 200;
enum mode mode;

__attribute__((noinline)) int filter(struct history *kept, int reading) {
    const int weight = 3;
    kept->last[kept->count & 1][kept->count >> 1 & 1] = reading;
    kept->count++;
    kept->level = reading;
    return (weight * filtered + reading) / 4;
}

int main(void) {
    while (scanf("%d", &sensor) == 1) {
        filtered = filter(&past, sensor);
        if (filtered < 190)
            mode = HEATING;
    }
    printf("%d %d %d\n", filtered, mode, past.last[0][1]);
    return 0;
}
