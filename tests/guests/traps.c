/* Each argument names one thing that an emulator is apt to get wrong. It ends in a signal, or prints what it saw. */
#define _GNU_SOURCE
#include <fenv.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

#ifdef __x86_64__
#define SP "%%rsp"
#define BP "%%rbp"
#define PC REG_RIP
#else
#define SP "%%esp"
#define BP "%%ebp"
#define PC REG_EIP
#endif
#define CASE(name) if (!strcmp(argv[1], name))
/* With instructions on both sides, so that it lies inside a block. */
#define RUN(code, ...) asm volatile("nop; nop;" code "; nop; nop" : : __VA_ARGS__ : "memory", "cc")
#define FLAGS_AFTER(code, ...) \
    ({ long flags; asm volatile(code "; pushf; pop %0" : "=&r"(flags) : __VA_ARGS__ : "memory", "cc"); flags & 0x8d5; })
enum { PAGE = 4096, RW = PROT_READ | PROT_WRITE };

static char data[1024] __attribute__((aligned(64))), *page;
static sigjmp_buf back;
static volatile int zero;

/* A page with nothing after it. */
static char *lone_page(int protection) {
    return mmap((void *)0x20000000, PAGE, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
}

static void run_off(const char *tail, int size) {
    page = lone_page(RW);
    memset(page, 0x90, PAGE);
    memcpy(page + PAGE - size, tail, size);
    mprotect(page, PAGE, PROT_READ | PROT_EXEC);
    ((void (*)(void))(page + PAGE - 9))();
}

static void leave(int signal) { siglongjmp(back, signal); }

static void repair(int signal, siginfo_t *info, void *context) {
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    printf("%lx %lx\n", (long)registers[PC], (long)registers[REG_EFL] & 0x8d5);
    mprotect(page, PAGE, RW);
}

static void show(const void *bytes, int size) {
    for (int n = 0; n < size; n++) printf("%02x", ((const unsigned char *)bytes)[n]);
    puts("");
}

static void crashes(char **argv) {
    CASE("unmapped") RUN("movb (%0), %%al", "a"(64));
    CASE("no-read") RUN("movb (%0), %%al", "a"(lone_page(PROT_NONE)));
    CASE("no-write") RUN("movb $0, (%0)", "r"(crashes));
    CASE("run-stack") { char code[] = {0xc3}; ((void (*)(void))code)(); }
    CASE("run-heap") ((void (*)(void))memset(malloc(1), 0xc3, 1))();
    CASE("descriptor-table") RUN("movb (%0), %%al", "a"(-0x1ff0L));
    CASE("exit-sentinel") ((void (*)(void))0x8fffffff)();
    CASE("hlt") RUN("hlt", );
    CASE("cli") RUN("cli", );
    CASE("in") RUN("in $0x80, %%al", );
    CASE("out") RUN("out %%al, $0x80", );
    CASE("ud2") RUN("ud2", );
    CASE("lock-mov") RUN(".byte 0xf0, 0x89, 0xc0", );
    CASE("lock-bt") RUN(".byte 0xf0, 0x0f, 0xa3, 0xc0", );
    CASE("divide") RUN("div %0", "r"(0));
    CASE("abort") abort();
    CASE("int0") RUN("int $0", );
    CASE("int6") RUN("int $6", );
    CASE("xsave") RUN("xsave (%0)", "r"(data + 16));
    CASE("movaps") RUN("movaps (%0), %%xmm0", "r"(data + 8));
    CASE("fxrstor-misaligned") RUN("fxrstor (%0)", "r"(data + 8));
    CASE("fxrstor-reserved") RUN("fxrstor (%0)", "r"(memset(data, 0xff, 512)));
    CASE("alignment-check") RUN("pushf; orl $0x40000, (" SP "); popf; incl (%0)", "r"(data + 1));
    CASE("bad-selector") RUN("mov %0, %%ds", "r"(0x1234));
    CASE("off-the-end") run_off("", 0);
    CASE("across-the-end") run_off("\xb8\x01", 2);
    CASE("fstp-tbyte") RUN("fld1; fstpt (%0)", "r"(lone_page(RW) + PAGE - 8));
    CASE("fxsave") RUN("fxsave (%0)", "r"(lone_page(PROT_READ)));
    CASE("fldcw-unmapped") RUN("fldcw (%0)", "r"(64));
    CASE("rep-off-the-end") RUN("rep stosb", "D"(lone_page(RW) + PAGE - 3), "c"(9));
#ifdef __x86_64__
    CASE("high-bit") RUN("movb (%0), %%al", "a"(data + (1L << 55)));
    CASE("high-bit-stack") RUN("bts $55, " BP "; movb (" BP "), %%al", );
#else
    CASE("null-segment") RUN("mov %0, %%es; movb %%es:(%1), %%al", "r"(0), "a"(data));
    CASE("write-through-cs") RUN("movb $0, %%cs:(%0)", "r"(data));
#endif
}

static void x87_results(char **argv) {
    long double values[] = {0, -0.0L, 2.5L, -7.75L, 32767.5L, 3e9L, -1e19L, 1e300L, 1 / 3.0L, 1 / 0.0L}, result;
    for (long double *a = values; a < values + sizeof values / sizeof *values; a++) {
        CASE("fisttp") RUN("fldt %0; fisttps (%1); fldt %0; fisttpl 2(%1); fldt %0; fisttpll 6(%1)", "m"(*a), "r"(data));
        CASE("fbstp") RUN("fldt %0; fbstp (%1)", "m"(*a), "r"(data));
        CASE("fyl2x") if (*a <= 0 || *a > 1e301L) RUN("fld1; fldt %0; fyl2x; fstpt (%1)", "m"(*a), "r"(data));
        show(data, 14);
        CASE("fprem") for (long double *b = values; b < values + sizeof values / sizeof *values; b++) {
            asm("1: fprem; fnstsw; sahf; jp 1b" : "=t"(result) : "0"(*a), "u"(*b) : "ax", "cc");
            show(&result, 10);
            asm("1: fprem1; fnstsw; sahf; jp 1b" : "=t"(result) : "0"(*a), "u"(*b) : "ax", "cc");
            show(&result, 10);
        }
    }
}

static void results(char **argv) {
    CASE("second-divide") for (int n = 0; n < 3; n++) {
        signal(SIGFPE, leave);
        if (sigsetjmp(back, 1)) puts("caught"); else printf("%d\n", 7 / zero);
    }
    CASE("flags-across-handler") {
        page = lone_page(PROT_READ);
        sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = repair, .sa_flags = SA_SIGINFO}, 0);
        printf("%lx\n", FLAGS_AFTER("mov $0x7f, %b0; add $1, %b0; movb $1, (%1)", "d"(page), "b"(0), "S"(0), "D"(0)));
    }
    CASE("bt-flags") printf("%lx\n", FLAGS_AFTER("mov $0x7fffffff, %k0; add $1, %k0; bt $3, %k0", ));
    CASE("fcomi-flags") printf("%lx\n", FLAGS_AFTER("mov $0x7fffffff, %k0; add $1, %k0; fld1; fcomip %%st(0)", ));
    CASE("second-test") printf("%lx\n", FLAGS_AFTER(".byte 0xf7, 0xc8; .long 0x80000001", "a"(-1)));
    CASE("hints") RUN(".byte 0x0f, 0x18, 0xc0, 0x0f, 0x1f, 0xc0", );
    CASE("self-modifying") {
        page = memcpy(lone_page(RW | PROT_EXEC), "\xc6\x05\x08\x00\x00\x20\x07\xb8\x01\x00\x00\x00\xc3", 13);
        if (sizeof(long) == 8) memcpy(page + 2, "\x01\x00\x00\x00", 4); /* relative to the next instruction */
        for (int n = 0; n < 3; n++, page[6]++) printf("%d\n", ((int (*)(void))page)());
    }
    CASE("control-words") RUN("fnstcw (%0); stmxcsr 2(%0)", "r"(data));
    CASE("empty-x87") RUN("fld1; fadd %%st(3), %%st; fstpt (%0); fld %%st(7); fstpt 10(%0); fxam; fnstsw %%ax;"
                          "and $0x45, %%ah; mov %%ah, 20(%0)", "d"(data), "a"(0));
    CASE("full-x87") RUN(".rept 9; fld1; .endr; fstpt (%0); fstpt 10(%0); fninit", "r"(data));
    CASE("compare-predicate") RUN("xorps %%xmm0, %%xmm0; cmpps $0x8a, %%xmm0, %%xmm0; movups %%xmm0, (%0)", "r"(data));
    CASE("short-enter") RUN("push " BP "; mov " SP ", %0; enterw $6, $0; sub " SP ", %0; add %0, " SP "; pop " BP ";"
                            "mov %%al, (%1)", "a"(0L), "d"(data));
    CASE("umip") RUN("sgdt (%0); sidt 10(%0); sldt 20(%0); smsw 22(%0); str 24(%0)", "r"(data));
    show(data, 32);
}

int main(int argc, char **argv) {
    CASE("rep") RUN("rep stosb; rep stosb", "D"(data), "c"(atoi(argv[2])));
    CASE("avx") RUN("vaddps %%xmm0, %%xmm1, %%xmm2", );
    CASE("fetestexcept") return fetestexcept(FE_INEXACT);
    CASE("feenableexcept") return feenableexcept(FE_INVALID);
    crashes(argv);
    if (strstr("fisttp fbstp fyl2x fprem", argv[1])) x87_results(argv);
    results(argv);
}
