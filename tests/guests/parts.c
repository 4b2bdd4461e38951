/* A scalar that IA-32 stores in halves, a word of which one byte is stored, and a clock that wraps around. */
#include <stdio.h>
volatile int input = 5;
long long wide;
union { unsigned word; unsigned char bytes[4]; } both;
unsigned char ticks;
int phase, copy;
int main(void) {
    for (int i = 0; i < 3; i++) wide += input;
    both.bytes[0] = 1;
    for (int i = 0; i < 300; i++) ticks++, phase = i % 10;
    copy = both.word;
    printf("%lld %d\n", wide, copy);
    return 0;
}
