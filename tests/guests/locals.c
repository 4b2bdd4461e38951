/* Errors in locals and on the heap. The argument picks a way, and the fault goes into `n`, which is 3. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define APART __attribute__((noipa))

volatile int input = 3, four = 4;
volatile int n, hit, same, ticks;
volatile double level;

/* Makes the optimiser keep a variable somewhere. */
#ifdef __OPTIMIZE__
#define use(value) __asm__ volatile("nop" : "+r"(value))
#else
#define use(value)
#endif

APART void barrier(void) {}
APART int twice(int x) { int doubled = 2 * x; use(doubled); return doubled; }
APART int quiet(int x) { int own = x + four; use(own); barrier(); return own; }

APART void calls(void) {
    int a = n + 1;
    int b = twice(a);
    int c = quiet(5);
    hit = b;
    same = c; /* a is dead */
}

APART void loop(void) {
    int total = 0, rounds = 0;
    for (int i = 0; i < four; i++) {
        for (int j = 0; j < n; j++)
            total += four; /* inner */
        rounds += four; /* outer */
    }
    use(total);
    hit = total;
    same = rounds;
}

APART int sum_down(int depth, int weight) {
    int below = depth ? sum_down(depth - 1, weight) : 0;
    use(below);
    return below + weight;
}

APART void recursion(void) { hit = sum_down(four, n); }

APART int pick(int key) {
    if (key != 3) return four;
    return four + four;
}

APART void early_return(void) { int picked = pick(n); use(picked); hit = picked; }

APART void fill(int *out) { *out = n; }

APART void pointers(void) {
    struct { int low, high; } pair = {1, 2};
    int cells[4] = {0}, parsed;
    char text[2] = {'0' + n};
    fill(&pair.high);
    fill(&cells[2]);
    sscanf(text, "%d", &parsed);
    hit = parsed;
    same = pair.low + cells[1];
}

static inline int cube(int side) { int area = side * side; use(area); return area * side; }
APART void inlined(void) { hit = cube(n); }

struct node { struct node *next; long value; };
void *volatile spare;

APART struct node *push(struct node *rest, long value) {
    struct node *made = malloc(sizeof *made); /* node */
    made->next = rest;
    made->value = value;
    return made;
}

APART void extra_allocation(void) {
    if (n != 3) spare = malloc(16);
    struct node *list = NULL;
    for (int i = 0; i < four; i++) list = push(list, i);
    list->next->value = n;
    barrier();
    hit = list->next->value;
    while (list) {
        struct node *next = list->next;
        same += list->value == 0;
        free(list);
        list = next;
    }
}

APART void grow(void) {
    volatile int *cells = calloc(four, sizeof *cells); /* calloc */
    cells[3] = n;
    cells = realloc((void *)cells, 4000); /* realloc */
    cells[900] = cells[3];
    hit = cells[900];
    free((void *)cells);
}

APART void alarm_bell(void) {}
APART void events(void) {
    if (n != 3) alarm_bell();
    same = quiet(5);
    printf("%d\n", twice(n));
}

APART void drift(void) {
    for (int i = 0; i < 10; i++) {
        ticks += 10;
        level = i < 2 || i > 7 ? 1.5 : n * (i == 4 ? -8.0 : 0.5);
    }
}

APART void set(int *kept, struct node *block) { n = input; *kept = n; barrier(); block->value = n; }
APART void late(void) {
    int kept;
    struct node *block = push(NULL, 0);
    while (ticks < 20000) ticks++;
    set(&kept, block);
}

APART int masks(int x) { return x > 100; }
APART void prints(int x) { printf("%d\n", x); barrier(); }
APART void passages(void) { int kept = twice(n); same = quiet(5) + masks(kept); prints(kept); barrier(); }
APART void stumbles(void) { hit = (&four)[n - 3]; }
APART int folded(void) { int constant = 6; return constant * four; }

APART void tick(void) {}
APART void plant(void) {
    same = n;
    for (int i = 0; i < 5; i++) { tick(); same = 0; }
}

#define WAY(name) {#name, name}
struct { const char *name; void (*run)(void); } ways[] = {
    WAY(calls), WAY(loop), WAY(recursion), WAY(early_return), WAY(pointers), WAY(inlined),
    WAY(extra_allocation), WAY(grow), WAY(events), WAY(drift), WAY(late), WAY(passages), WAY(stumbles), WAY(plant),
};

int main(int argc, char **argv) {
    int way = 0;
    while (strcmp(ways[way].name, argv[argc - 1])) way++;
    n = input;
    ways[way].run();
    return 0;
}
