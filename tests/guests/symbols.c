/* Functions that the optimiser splits, clones and inlines, beside a second file with a static of the same name. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int table[8] = {1, 2, 3};
int zeroed[4096];
int other(int);

static inline __attribute__((always_inline)) int twice(int x) {
    return 2 * x + table[x & 7]; /* inlined line */
}

static __attribute__((noinline)) int helper(int x) { return x * table[1]; }

static __attribute__((noinline)) int scaled(int x, int factor) { return x * factor + table[2]; }

__attribute__((noinline)) int checked(int x) {
    if (x > 1000) {
        abort();
    }
    return twice(x);
}

int main(int argc, char **argv) {
    int sum = helper(argc) + other(argc) + scaled(argc, 7);

    sum += checked(sum) + twice(sum); /* call line */
    printf("%d %d\n", sum, (int)strlen(argv[0]));
    return 0;
}
