/* Raises the x87 exceptions of one operation, and then loads the control word that it is given. */
#include <stdlib.h>
#include <string.h>

#define CASE(name, code) if (!strcmp(argv[1], name)) asm volatile("fninit;" code : : "m"(a), "m"(b), "m"(out))

int main(int argc, char **argv) {
    double a = strtod(argv[2], 0), b = strtod(argv[3], 0), out;
    int control = strtol(argv[4], 0, 16);
    CASE("add", "fldl %0; faddl %1");
    CASE("multiply", "fldl %0; fldl %1; fmulp");
    CASE("divide", "fldl %0; fdivl %1");
    CASE("divide-into", "fldl %0; fdivrl %1");
    CASE("divide-pop", "fldl %0; fldl %1; fdivp");
    CASE("compare", "fldl %0; fcoml %1");
    CASE("quiet-compare", "fldl %0; fldl %1; fucomp");
    CASE("to-float", "fldl %0; fsts %2");
    CASE("to-integer", "fldl %0; fistl %2");
    short image[54] = {0x37f, 0, strstr(argv[1], "raised") ? 0x14 : 0, 0, -1};
    if (!strncmp(argv[1], "restore", 7)) asm volatile("fchs; frstor %0" : : "m"(image));
    CASE("underflow", "fchs");
    asm volatile(".globl unmask; mov %0, %%eax; unmask: mov %%eax, %0; fldcw %0; fwait; fninit" : "+m"(control) : : "eax");
    return 0;
}
