/* Each argument names one way to read the floating-point exception flags, or to pass them by. */
#include <fenv.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <xmmintrin.h>

#define CASE(name) if (!strcmp(argv[1], name))
#define X87(code) ({ long double x = third; __asm__ volatile(code : "+t"(x) :: "st(7)"); x; })

volatile double one = 1, three = 3, huge = 1e308, result;
volatile long double third = 1.0L / 3;

static unsigned short status(void) {
    unsigned short word;
    __asm__ volatile("fnstsw %0" : "=m"(word));
    return word;
}

int main(int argc, char **argv) {
    static _Alignas(16) unsigned area[128];
    fenv_t saved;
    unsigned before = _mm_getcsr();
    result = one / three;
    third = third / 7;
    CASE("getcsr") printf("%x\n", _mm_getcsr() & _MM_EXCEPT_MASK);
    CASE("exact-set") { result = huge * huge; return _MM_GET_EXCEPTION_STATE() == (_MM_EXCEPT_OVERFLOW | _MM_EXCEPT_INEXACT); }
    CASE("changed") return _mm_getcsr() != before;
    CASE("status") return status() & FE_INEXACT;
    CASE("test") return fetestexcept(FE_INEXACT);
    CASE("environment") { fegetenv(&saved); return saved.__status_word & FE_INEXACT; }
    CASE("fxsave") { __asm__ volatile("fxsave %0" : "=m"(area)); return area[6] & _MM_EXCEPT_MASK; }
    CASE("fsin") third = X87("fsin");
    CASE("fcos") third = X87("fcos");
    CASE("fptan") third = X87("fptan; fstp %%st(0)");
    CASE("fsincos") third = X87("fsincos; fstp %%st(0)");
    CASE("saves") {
        _MM_SET_ROUNDING_MODE(_MM_ROUND_UP);
        printf("%a %x\n", one / three, _MM_GET_ROUNDING_MODE());
        _mm_setcsr(before);
        feholdexcept(&saved);
        result = nearbyint(one / three) + nearbyintl(third) + fmodl(third, 0.01L);
        feupdateenv(&saved);
        printf("%.9f %.9f %.9Lf %.9f\n", result, sin(three) + tan(three), powl(third, three) + sinl(third), exp(three));
    }
    return 0;
}
