/* Labelled instructions whose faults have outcomes known by reading them. */
#include <stdio.h>
#include <stdlib.h>

void alarm_raised(void) { exit(9); }

int main(int argc, char **argv) {
    int total = 0, copy = 0;
    for (int i = 0; i < 4; i++) {
        __asm__ volatile(".globl load, add, dead, guard\n"
                         "load: mov $0x10, %%ecx\n"
                         "add: add %%ecx, %0\n"
                         "dead: mov $5, %%ecx\n"
                         "guard: mov %0, %1\n"
                         : "+a"(total), "=d"(copy)
                         :
                         : "ecx", "cc");
        if (copy != total)
            alarm_raised();
    }
    if (argc > 1)
        __asm__ volatile(".globl never\nnever: mov $1, %ecx");
    fprintf(stderr, "log %d\n", total);
    printf("mean: %8.3f\nchecked\n", 1000 + total / 4.0);
}
