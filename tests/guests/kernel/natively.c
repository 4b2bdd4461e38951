/* Runs a program on the host as our kernel starts it: with no address randomisation, and the vDSO hidden. */
#include <elf.h>
#include <signal.h>
#include <stddef.h>
#include <sys/personality.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

enum { CS_32 = 0x23, SIGNALLED = 128 };

int main(int argc, char **argv, char **environment) {
    struct user_regs_struct registers;
    int status;
    pid_t child = fork();
    if (!child) {
        personality(ADDR_NO_RANDOMIZE);
        ptrace(PTRACE_TRACEME, 0, 0, 0);
        execv(argv[1], argv + 1);
        _exit(127);
    }
    waitpid(child, &status, 0);
    ptrace(PTRACE_GETREGS, child, 0, &registers);
    long word = registers.cs == CS_32 ? 4 : 8;
    while (*environment++) argc++;
    for (long entry = registers.rsp + (argc + 2) * word;; entry += 2 * word) {
        int key = ptrace(PTRACE_PEEKDATA, child, entry, 0);
        if (key != AT_SYSINFO && key != AT_SYSINFO_EHDR) break;
        ptrace(PTRACE_POKEDATA, child, entry, AT_IGNORE);
    }
    ptrace(PTRACE_DETACH, child, 0, 0);
    waitpid(child, &status, 0);
    return WIFSIGNALED(status) ? SIGNALLED + WTERMSIG(status) : WEXITSTATUS(status);
}
