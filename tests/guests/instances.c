/* Variables whose writes are hard to count: bit-fields, a union, and locals with an instance in several frames. */
#include <stdio.h>
#include <unistd.h>

#define KEEP __attribute__((noipa))

struct { unsigned a : 3, b : 5; int c : 9; } fields;
union { int whole; char bytes[4]; } both;
int table[3], sensor, valve, unused;

KEEP void set_a(int value) { fields.a = value; }
KEEP void set_b(int value) { fields.b = value; }
KEEP void set_c(int value) { fields.c = value; }
KEEP void set_whole(int value) { both.whole = value; }
KEEP void set_byte(int value) { both.bytes[0] = value; }
KEEP void set_entry(int index) { table[index] = index + 1; }
KEEP void control(void) { valve = sensor < 5; }

KEEP void descend(volatile int *outermost, volatile int *caller, int depth) {
    volatile int x = depth;
    if (caller) *caller += 100;
    if (depth < 2) descend(outermost ? outermost : &x, &x, depth + 1);
    else *outermost += 1000;
    printf("%d ", x);
}

KEEP void receive(char *caller) {
    char letter = '-';
    if (caller) (void)!read(0, caller, 1);
    else receive(&letter);
    printf("%c ", letter);
}

int main(void) {
    set_a(1), set_b(2), set_c(-3), set_a(2), set_b(2), set_b(4), set_a(3);
    set_whole(256), set_byte(1), set_whole(512);
    set_entry(0), set_entry(1), set_entry(2), set_entry(1);
    control();
    descend(0, 0, 0);
    receive(0);
    printf("%d %d %d %d\n", fields.a, fields.b, fields.c, both.whole);
}
