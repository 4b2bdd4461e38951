/* At -O2 each function is inlined into main, and keeps a copy of its own that never runs. */
#include <stdio.h>
#include <unistd.h>
volatile int sensor, valve, twin;
void on_error(void) { write(2, "caught\n", 7); }
void control(void) {
    valve = sensor < 5;
}
__attribute__((noipa)) void unused(void) {}
int main(void) {
    int open = 0;
    for (int i = 0; i < 20; i++) {
        control();
        open += valve;
    }
    if (twin) on_error();
    printf("%d\n", open);
    return 0;
}
