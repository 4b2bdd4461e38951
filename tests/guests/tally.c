/* Long enough for several chunks. With an argument, it crashes at the end. */
#include <unistd.h>

volatile unsigned total;
volatile long double wide = 1.5;

__attribute__((noinline)) void add(unsigned amount) { total += amount; }

int main(int argc, char **argv) {
    for (unsigned i = 1; i <= 5000; i++) add(i);
    wide += 1;
    write(1, "done\n", 5);
    if (argc > 1) *(volatile int *)16 = 1;
    return 3;
}
