/* At -O2, `i` is counted up before the call that precedes its assignment, and `doubled` is left where it was returned. */
#include <stdio.h>

__attribute__((noipa)) int twice(int value) { return 2 * value; }

__attribute__((noipa)) void show(int value) { printf("%d ", value); }

/* `b` is saved, and shown from that copy, before the copy becomes `a`. */
__attribute__((noipa)) void show_both(int first, int second) { fprintf(stderr, "%d,%d ", first, second); }

__attribute__((noipa)) int gcd(int a, int b) {
    while (b) {
        int rest = a % b;
        show_both(a, b);
        a = b;
        b = rest;
    }
    return a;
}

int main(void) {
    for (int i = 0; i < 5; i++) {
        int doubled = twice(i);
        show(doubled);
    }
    gcd(21, 13);
    int unused = 7;
    return unused - 7;
}
