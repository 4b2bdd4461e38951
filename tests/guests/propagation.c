/* A fault in `sensor` reaches `scaled` as data and `alarm` by a skipped write. `masked` and `after` stay right. */
#include <stdio.h>

volatile int input = 5;
volatile int sensor, scaled, alarm, masked, after;

int main(void) {
    sensor = input; /* fault */
    scaled = sensor * 3;
    masked = sensor & 1;
    if (sensor < 10) { /* parts */
        alarm = 1;
        printf("low %d\n", scaled);
    } else {
        printf("%s: %08.2f\n", "high", scaled / 2.0);
    }
    after = 7; /* meets */
    printf("%d %d\n", masked, after);
    return 0;
}
