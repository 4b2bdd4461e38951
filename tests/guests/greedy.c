/* With `limit` corrupted it prints or allocates without end. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char line[1 << 16];

int main(int argc, char **argv) {
    unsigned limit;
    __asm__ volatile(".globl limit\nlimit: mov $2, %0" : "=a"(limit));
    for (unsigned i = 0; i < limit; i++) {
        if (argv[1][0] == 'p') write(1, line, sizeof line);
        else if (!malloc(1 << 24)) return 7;
    }
}
