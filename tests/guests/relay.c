/* Bits 0 to 3 of `sensor` reach `level` and the output. Bit 8 reaches `alarm` by a branch, and bit 9 reaches `picked`
   by an address. Bit 10 hangs, bit 11 crashes, and bit 12 is caught. No other bit goes anywhere. */
#include <stdio.h>
#include <unistd.h>

volatile int input = 5, table[2] = {10, 20};
volatile int ticks, sensor, level, alarm_on, picked, copies[40];

__attribute__((noinline)) void caught(void) { _exit(9); }

int main(void) {
    ticks = 100;
    sensor = input;
    ticks += 10;
    level = sensor & 15;
    ticks += 10;
    if (sensor & 0x100) alarm_on = 1;
    picked = table[sensor >> 9 & 1];
    while (sensor & 0x400) {}
    if (sensor & 0x800) *(volatile int *)16 = 1;
    if (sensor & 0x1000) caught();
    ticks += 10;
#pragma GCC unroll 40
    for (register int n = 0; n < 40; n++) copies[n] = level;
    printf("%d\n", level);
    return 0;
}
