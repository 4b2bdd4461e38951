/* At -O2, `i` is counted up before the call that precedes its assignment, and `doubled` is left where it was returned. */
#include <stdio.h>

__attribute__((noipa)) int twice(int value) { return 2 * value; }

__attribute__((noipa)) void show(int value) { printf("%d ", value); }

int main(void) {
    for (int i = 0; i < 5; i++) {
        int doubled = twice(i);
        show(doubled);
    }
    int unused = 7;
    return unused - 7;
}
