/* The C library's functions that use the x87's own. Doubles are printed whole, and long doubles to 16 digits. */
#include <math.h>
#include <stdio.h>
int main(void) {
    for (volatile double x = 0.0011; x < 400; x *= 1.37) {
        printf("%a %a %a %a %a %a\n", exp(x), exp(-x), log(x), log10(x), log1p(x), pow(x, 2.7));
        printf("%a %a %a %a\n", atan(x), atan2(-x, -1.5), expm1(x), log(x * 1e200));
        printf("%.15Le %.15Le %.15Le\n", expl(x), logl(x * 1e2000L), atanl(x));
    }
    for (volatile double x = -2; x <= 2; x++)
        printf("%a %a %a %a %a\n", exp2(x), log2(fabs(x)), pow(10, x), atan2(x, 1), atan2(1, x));
    return 0;
}
