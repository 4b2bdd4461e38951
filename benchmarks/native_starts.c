/* native_starts COUNT PROGRAM: start it that many times, one after the other, as cheaply as Linux allows. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv) {
    static char *no_environment[] = {NULL};
    dup2(open("/dev/null", O_WRONLY), 1);
    for (int left = atoi(argv[1]); left > 0; left--) {
        int status;
        if (vfork() == 0) {
            execve(argv[2], argv + 2, no_environment);
            _exit(127);
        }
        if (wait(&status) < 0 || status) return 1;
    }
}
