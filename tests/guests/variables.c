/* Variables of every kind of storage and type. */
#include <stdbool.h>
#include <stdio.h>

enum mode { IDLE, ARMED = 5, FAILED = -1 };
struct point { short x; double y; };
struct flags { unsigned ready : 1; int level : 5; unsigned long long wide : 40; };
struct pair { long low, high; };
typedef struct { char tag; union { int whole; unsigned char bytes[4]; }; struct flags flags; } packet;

struct point table[4] = {{1, 0.5}, {-2, 1e100}, {3, -2.25}, {4, 8}};
int grid[3][5] = {{1}, {2, 3}, {4, 5, -6}};
packet message = {'A', {0x01020304}, {1, -7, 0x123456789a}};
enum mode mode = FAILED;
bool enabled = true;
float regulator_gain = 0.1f;
long double regulator_limit = -1234.5678L;
unsigned long long big = 18446744073709551615ull;
int *pointer = &grid[1][1];
static volatile int count = 3;
__thread int per_thread = 77;
__thread char per_thread_text[5] __attribute__((aligned(32))) = "abcd";

static inline __attribute__((always_inline)) int clamp(int value, int limit) {
    int excess = value - limit;
    if (excess > 0) count += excess;
    return excess > 0 ? limit : value;
}

__attribute__((noinline)) long spread(struct pair pair, double weight) {
    static int calls;
    const int step = 3;
    calls += step;
    pair.low += calls;
    count += pair.low * weight;
    return pair.high - pair.low;
}

__attribute__((noinline)) int fill(int length) {
    int numbers[length];
    for (int i = 0; i < length; i++) numbers[i] = i * count;
    return numbers[count & 1];
}

int main(int argc, char **argv) {
    int total = argc;
    struct point local = table[argc];
    for (int i = 0; i < count && i < 2; i++) total += clamp(grid[i][0] + count, 4);
    for (int i = 2; i > argc; i--) {
        struct pair pair = {total, i};
        total += spread(pair, local.y > 0);
    }
    total += clamp(fill(argc + 1), total);
    printf("%d %d %c\n", total, per_thread, per_thread_text[argc]);
    if (argc > 1) {
        char *thread = __builtin_thread_pointer();
        printf("%td %td\n", (char *)&per_thread - thread, per_thread_text - thread);
    }
    return argv[0] == NULL;
}
