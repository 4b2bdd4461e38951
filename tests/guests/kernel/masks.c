#include "show.h"

static void note(int signal, siginfo_t *info, void *context) {
    sigset_t now;
    sigprocmask(SIG_BLOCK, 0, &now);
    printf("signal %d code %d mine %d masked %d\n", signal, info->si_code, info->si_pid == getpid(), sigismember(&now, signal));
}

int main(void) {
    int signals[] = {SIGRTMIN + 1, SIGUSR2, SIGUSR1, SIGRTMIN + 1, SIGUSR1};
    sigset_t all, none, pending;
    sigfillset(&all), sigemptyset(&none);
    SHOW(sigprocmask(SIG_BLOCK, &all, 0));
    for (int i = 0; i < 5; i++) {
        int flags = SA_SIGINFO | (signals[i] == SIGUSR2 ? SA_NODEFER | SA_RESETHAND : 0);
        sigaction(signals[i], &(struct sigaction){.sa_sigaction = note, .sa_flags = flags}, 0);
        kill(getpid(), signals[i]);
    }
    SHOW(sigpending(&pending) + sigismember(&pending, SIGUSR1));
    SHOW(sigsuspend(&none));
    SHOW(raise(SIGHUP) + sigwaitinfo(&all, 0));
    SHOW(sigprocmask(SIG_SETMASK, &none, 0));
    SHOW(raise(SIGUSR1));
#ifdef __i386__ /* With no restorer, both kinds of frame return through the vDSO. */
    SHOW(syscall(SYS_rt_sigaction, SIGUSR1, (long[5]){(long)note, SA_SIGINFO}, 0, 8) + raise(SIGUSR1));
    SHOW(syscall(SYS_signal, SIGHUP, getpid) + raise(SIGHUP));
#endif
    SHOW(raise(SIGCHLD));
    SHOW(signal(SIGKILL, SIG_IGN));
    fflush(stdout);
    raise(SIGUSR2);
}
