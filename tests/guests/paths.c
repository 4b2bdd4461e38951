/* Ways for two runs to part. The argument picks one, and the fault goes into `n`, which is 3. */
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define APART __attribute__((noinline, noclone))

volatile int input = 3, four = 4;
volatile int n, hit, same, inner, rounds, after;
volatile int large[40000], table[8], weights[8] = {1, 2, 3, 4, 5, 6, 7, 8};
volatile struct { short x, y; } points[4];
jmp_buf escape;

APART void loop(void) {
    for (int i = 0; i < n; i++) hit += 2;
}

APART void nested(void) {
    for (int i = 0; i < four; i++) {
        for (int j = 0; j < n; j++) inner++;
        rounds++;
    }
}

APART void one_round(void) {
    for (int i = 0; i < four; i++) {
        if (i == n) hit = i + 1;
        rounds++;
    }
}

APART void both_ways(void) {
    if (n == 3) { same = 9; hit = 1; } else { hit = 2; same = four + 5; }
}

APART void descend(int depth) {
    if (depth > 0) descend(depth - 1);
    hit++;
}

APART void recursion(void) { descend(n); rounds++; }

APART void early_return(void) {
    if (n != 3) return;
    hit = 1;
}

APART void may_escape(int i) {
    if (i == 1 && n != 3) longjmp(escape, 1);
}

APART void long_jump(void) {
    for (volatile int i = 0; i < four; i++) {
        if (!setjmp(escape)) { may_escape(i); hit++; }
        rounds++;
    }
}

APART void store(void) { table[n] = 9; }
APART void load(void) { hit = weights[n]; }
APART void member(void) { points[2].x = 1; points[2].y = n; }
APART void heal(void) { hit = n; inner = hit; hit = 0; }
APART void heap(void) { volatile int *block = malloc(64); block[4] = n; hit = block[4]; }

APART void one(void) { hit = 1; same = 1; }
APART void two(void) { same = 1; hit = 2; }
void (*volatile handlers[4])(void) = {one, one, two, one};
APART void pointer(void) { handlers[n](); }

APART void leave(void) {
    if (n != 3) { hit = 1; exit(0); }
}

APART void spin(void) { while (n != 3) hit++; }
APART void crash(void) { hit = table[n]; }
APART void wild(void) { ((volatile size_t *)__builtin_frame_address(0))[1] += n - 3; }
APART void shorter(void) { if (write(1, "abc", n) < 0) abort(); }

APART void churn(void) {
    unsigned value = n;
    for (int i = 0; i < 20000; i++) { value = value * 33 + i; inner = value; value = inner; }
    hit = value;
    printf("%u\n", value);
}

APART void flood(void) {
    for (int i = 0; i < 40000; i++) large[i] = n + i;
    hit = large[39999];
}

#define WAY(name) {#name, name}
struct { const char *name; void (*run)(void); } ways[] = {
    WAY(loop), WAY(nested), WAY(one_round), WAY(both_ways), WAY(recursion), WAY(early_return), WAY(long_jump),
    WAY(store), WAY(load), WAY(member), WAY(heal), WAY(heap), WAY(pointer), WAY(leave), WAY(spin), WAY(crash),
    WAY(wild), WAY(shorter), WAY(churn), WAY(flood),
};

int main(int argc, char **argv) {
    int way = 0;
    while (strcmp(ways[way].name, argv[argc - 1])) way++;
    n = input; /* fault */
    ways[way].run();
    after = 7;
    return 0;
}
