/* Halves a number as often as it is told. After 127 times it is denormal. */
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    volatile float number = 1;
    for (int count = atoi(argv[1]); count--;) number *= 0.5f;
    printf("%g\n", number);
}
