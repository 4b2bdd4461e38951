/* Where the emulator, left to itself, would differ from a Cortex-A15 under Linux. Builds as Thumb and as ARM code. */
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/time.h>
#include <ucontext.h>
#include <unistd.h>

#define CASE(name) if (!strcmp(argv[1], name))
/* R0 is the result, and R1 points to the block. */
#define RUN(code) { \
    register long r0 __asm__("r0") = 0; \
    register void *r1 __asm__("r1") = block; \
    __asm__ volatile(".syntax unified\n" code : "+r"(r0), "+r"(r1) :: "r2", "r3", "lr", "d0", "d1", "d2", "d3", "cc", "memory"); \
    result = r0; \
}
#ifdef __thumb__
#define EITHER(thumb, arm) thumb
#else
#define EITHER(thumb, arm) arm
#endif

static _Alignas(4096) unsigned char block[3 * 4096];

static void mend_address(int signal, siginfo_t *info, void *context) {
    ((ucontext_t *)context)->uc_mcontext.arm_r2 = (long)block;
}

static int ends[2];
static void feed_pipe(int signal) { write(ends[1], "x", 1); }

__attribute__((noipa, target("arm"))) int in_arm(int n) { return n > 2 ? n * 3 : n + 7; }
__attribute__((noipa, naked, target("thumb"))) int leave_early(int n) { __asm__("cmp r0, #2; it hi; bxhi lr; adds r0, #5; bx lr"); }
__attribute__((noipa, target("arm"))) int mixed(int n) { return n ? in_arm(leave_early(n)) + mixed(n - 1) : 0; }

struct triple { int a, b, c; };
struct floats { float x, y; };
__attribute__((noipa)) struct triple spread(int a) { return (struct triple){a, a + 1, a + 2}; }
__attribute__((noipa)) struct floats turn(float first, double second, float gap, int unused, long long wide, struct triple last) {
    return (struct floats){first + gap + second, (int)(wide >> 32) + last.c};
}
__attribute__((noipa)) int split(int a, int b, struct triple across) { return across.a + across.c; }

int main(int argc, char **argv) {
    long result = 0;
    for (unsigned n = 0; n < 64; n++) block[n] = n + 1;
    CASE("udf") RUN("udf #0");
    CASE("system-register") RUN("mrc p15, 0, r0, c1, c0, 0");
    CASE("half-precision") RUN(EITHER(".inst.w 0xef110d02", ".inst 0xf2110d02")); /* vadd.f16 d0, d1, d2 */
    CASE("exception-return") RUN("subs pc, lr, #4");
    CASE("bkpt") RUN("bkpt #0");
    CASE("wild-call") RUN("mov r7, sp; svc #0");
    CASE("misaligned-list") RUN("add r1, #2; ldm r1, {r0, r2}");
    CASE("misaligned-pair") RUN("cmp r0, r0; it eq; ldrdeq r2, r3, [r1]; add r1, #1; it eq; strdeq r2, r3, [r1]");
    CASE("misaligned-float") RUN("add r1, #2; vldr d0, [r1]");
    CASE("misaligned-exclusive") RUN("add r1, #2; ldrex r0, [r1]");
    CASE("misaligned-vector") RUN("add r1, #8; vld1.8 {d0, d1}, [r1:128]");
    CASE("misaligned-stack-float") RUN("mov r2, sp; sub r3, r2, #18; mov sp, r3; vpush {d0}; mov sp, r2");
    CASE("misaligned-stack-exclusive") RUN("mov r2, sp; sub r3, r2, #18; mov sp, r3; ldrex r0, [sp]; mov sp, r2");
    CASE("misaligned-push") RUN("mov r2, sp; sub r3, r2, #18; mov sp, r3; b 1f; 1: push {r0, r1}; mov sp, r2");
    CASE("misaligned-pop") RUN("mov r2, sp; sub sp, #18; cmp r0, r0; it eq; popeq {r0, r3}; mov sp, r2");
    CASE("misaligned-stack-pair") RUN("mov r2, sp; ldrb r0, [sp, #-17]!; strd r0, r1, [sp]; mov sp, r2");
    CASE("misaligned-loaded-stack") RUN("mov r2, sp; sub r3, r2, #18; str r3, [r1]; ldr sp, [r1]; ldm sp, {r0, r3}; mov sp, r2");
    CASE("misaligned-stack-offset") RUN(EITHER("mov r2, sp; vld1.8 {d0[0]}, [sp]!; ldrd r0, r1, [sp]; mov sp, r2", "ldrd r2, r3, [sp, #2]"));
    CASE("passing-misalignment") RUN("sub sp, #18; str r0, [sp]; ldr r0, [sp]; add sp, #18; push {r0, r1}; pop {r0, r1}");
    CASE("misaligned-pc") RUN("adr r2, 1f; add r2, #2; bx r2; .align 2; 1: nop; nop");
    CASE("null-in-block") RUN("cmp r0, r0; itte eq; addeq r2, r0, #1; ldreq r0, [r0]; movne r0, #1");
    CASE("run-data") RUN("blx r1");
    CASE("big-endian") RUN("setend be");
    CASE("failed-conditions") RUN("cmp r0, #1; ittt eq; ldreq r0, [r0]; svceq #0; " EITHER(".inst.n 0xde00", ".inst 0x07f000f0"));
    CASE("flags-in-block") RUN("cmp r0, #0; itt eq; addeq r0, #1; addeq r0, #2; it eq; addeq r0, #4");
    CASE("compare-in-block") RUN("cmp r0, #0; itte eq; cmpeq r0, #1; addeq r0, #1; addne r0, #2");
    CASE("miss-in-block") RUN("add r1, #8192; cmp r0, #0; itte eq; streq r0, [r1]; addeq r0, #1; addne r0, #2; b 1f; 1: adds r0, #4; adds r0, #8");
    CASE("call-in-block") RUN("mov r3, r7; mov r7, #20; cmp r0, r0; ite eq; svceq #0; movne r3, #0; mov r7, r3; mov r0, #1");
    CASE("indexes") RUN("mov r2, #8; add r1, #32; " EITHER("ldr r0, [r1, r2, lsl #1]", "ldr r0, [r1, -r2, lsr #1]; cmp r2, #9; ldrb r3, [r1, r2, rrx]; add r0, r3"));
    CASE("table") RUN("mov r2, #1; " EITHER("tbb [pc, r2]; .byte 1, 2", "add pc, pc, r2, lsl #2; nop") "; adds r0, #1; adds r0, #2");
    CASE("hints") RUN("yield; wfe; wfi; sev; isb; dmb ish; pld [r0]; cpsid i; mrs r0, apsr; and r0, #0xff");
    CASE("exclusives") RUN("strex r2, r0, [r1]; ldrex r3, [r1]; b 1f; 1: strex r0, r3, [r1]; add r0, r0, r2, lsl #4");
    CASE("divide") RUN("mov r2, #7; sdiv r0, r2, r0");
    CASE("halves") RUN("vldm r1, {s1-s4}; vmov s0, r0; vzip.8 d0, d1; vmov.u16 r0, d1[1]");
    CASE("flush-to-zero") RUN("mov r2, #1 << 24; vmsr fpscr, r2; mov r2, #5; vmov s0, r2; vadd.f32 s0, s0, s0; vmrs r0, fpscr");
    CASE("interworking") result = mixed(6);
    CASE("handler-in-block") {
        sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = mend_address, .sa_flags = SA_SIGINFO}, NULL);
        RUN("movs r2, #0; itet eq; ldrbeq r0, [r2, #4]; addne r0, #16; addeq r0, #32");
    }
    CASE("restart-in-block") { /* Linux takes back the program counter, but not the IT state */
        pipe(ends);
        dup2(ends[0], 9);
        sigaction(SIGALRM, &(struct sigaction){.sa_handler = feed_pipe, .sa_flags = SA_RESTART}, NULL);
        setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 200000}, NULL);
        RUN("mov r3, r7; mov r7, #3; mov r0, #9; mov r2, #1; cmp r0, r0; ite eq; svceq #0; addne r0, #16; mov r7, r3");
    }
    CASE("skip") RUN("cmp r0, #0; itete eq; .global skipped; skipped: addeq r0, #1; addne r0, #2; addeq r0, #4; addne r0, #8; add r0, #16");
    CASE("calls") {
        struct floats turned = turn(1, 2, 4, 0, 4LL << 32, spread(10));
        printf("%g %g %d\n", turned.x, turned.y, split(0, 0, (struct triple){1, 2, 4}));
    }
    printf("%lx\n", result);
}
