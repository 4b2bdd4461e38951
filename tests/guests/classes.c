/* System calls of each class, a signal, and a function for a summary of the user's own. */
#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

char input[64], line[64], copy[64];
struct stat status;
int wanted = 4, first, signals;
jmp_buf escape;

static void on_signal(int number) { signals++; }

/* Mode 1 is interrupted, and mode 2 never returns. */
int fill(char *target, int size, int mode) {
    memset(target, '*', size);
    if (mode == 1)
        raise(SIGUSR1);
    if (mode == 2)
        longjmp(escape, 1);
    return size;
}

int main(int argc, char **argv) {
    volatile int offset = 2;
    wanted = offset;
    pread(0, input, 4, wanted);
    first = input[0];
    int file = open("made", O_CREAT | O_WRONLY, 0600);
    write(file, input, 3);
    fchmod(file, 0400);
    fstat(file, &status);
    signal(SIGUSR1, on_signal);
    fill(copy, 5, 0);
    fill(copy, 6, 1);
    if (!setjmp(escape))
        fill(copy, 7, 2);
    fill(copy, 8, 0);
    fgets(line, sizeof line, stdin);
    if (argc > 1)
        raise(SIGABRT);
    return 0;
}
