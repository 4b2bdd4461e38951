#include "show.h"
#include <setjmp.h>

static sigjmp_buf back;
static char *page, stack[65536];

static void repair(int signal, siginfo_t *info, void *context) {
    volatile long double clobber = signal * 1.5L;
    printf("code %d offset %ld %Lf %f\n", info->si_code, (long)((char *)info->si_addr - page), clobber, signal * 0.5);
    mprotect(page, 4096, RW);
}

static void leave(int signal) {
    char here;
    printf("signal %d, alternate stack %d\n", signal, &here > stack && &here < stack + sizeof stack);
    siglongjmp(back, 1);
}

static int overflow(int depth) {
    volatile char frame[60000];
    frame[0] = depth;
    return overflow(depth + 1) + frame[0];
}

int main(int argc, char **argv) {
    long double x87 = 2.25;
    int vector = 77;
    page = mmap(0, 4096, PROT_READ, ANONYMOUS, -1, 0);
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = repair, .sa_flags = SA_SIGINFO}, 0);
    asm volatile("movd %1, %%xmm0; movb $1, 5(%2); movd %%xmm0, %1" : "+t"(x87), "+r"(vector) : "r"(page) : "memory");
    printf("%Lf %d %d\n", x87, vector, page[5]);
    signal(SIGFPE, leave), signal(SIGILL, leave), signal(SIGTRAP, leave);
    if (!sigsetjmp(back, 1)) return 7 / (argc - 1);
    if (!sigsetjmp(back, 1)) asm("ud2");
    if (!sigsetjmp(back, 1)) asm("int3");
    SHOW(sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, 0));
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = leave, .sa_flags = SA_ONSTACK}, 0);
    if (!sigsetjmp(back, 1)) overflow(0);
    signal(SIGSEGV, leave);
    fflush(stdout);
    return overflow(0);
}
