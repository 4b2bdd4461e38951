/* Dispatch: a stack machine with a jump table and function pointers, which counts Collatz steps. */
#include <stdio.h>
#include <stdlib.h>

enum { PUSH, LOAD, STORE, APPLY, JUMP, JUMP_IF_ZERO, PRINT, HALT };
static long add(long a, long b) { return a + b; }
static long subtract(long a, long b) { return a - b; }
static long multiply(long a, long b) { return a * b; }
static long divide(long a, long b) { return a / b; }
static long bits(long a, long b) { return a & b; }
static long (*const operations[])(long, long) = {add, subtract, multiply, divide, bits};

static const struct { unsigned char code; short operand; } program[] = {
    {LOAD, 0}, {PUSH, 1}, {APPLY, 1}, {JUMP_IF_ZERO, 24}, {LOAD, 1}, {PUSH, 1}, {APPLY, 0}, {STORE, 1},
    {LOAD, 0}, {PUSH, 1}, {APPLY, 4}, {JUMP_IF_ZERO, 19}, {LOAD, 0}, {PUSH, 3}, {APPLY, 2}, {PUSH, 1},
    {APPLY, 0}, {STORE, 0}, {JUMP, 0}, {LOAD, 0}, {PUSH, 2}, {APPLY, 3}, {STORE, 0}, {JUMP, 0},
    {LOAD, 1}, {PRINT, 0}, {HALT, 0}};

static void run(long start) {
    long stack[8], slots[2] = {start, 0};
    for (int next = 0, depth = 0;;) {
        int operand = program[next].operand;
        switch (program[next++].code) {
        case PUSH: stack[depth++] = operand; break;
        case LOAD: stack[depth++] = slots[operand]; break;
        case STORE: slots[operand] = stack[--depth]; break;
        case APPLY: depth--; stack[depth - 1] = operations[operand](stack[depth - 1], stack[depth]); break;
        case JUMP: next = operand; break;
        case JUMP_IF_ZERO: if (!stack[--depth]) next = operand; break;
        case PRINT: printf("%ld takes %ld\n", start, stack[--depth]); break;
        default: return;
        }
    }
}

int main(int argc, char **argv) {
    for (int start = 3, count = atoi(argv[1]); count--; start += 2) run(start);
}
