/* Prints what a library returns when it is loaded for the second time. With -DLIBRARY, it is that library. */
#ifdef LIBRARY
__asm__(".text\n.globl four\n.type four, @function\nfour: mov $4, %eax\nret\n.size four, . - four");
#else
#include <dlfcn.h>
#include <stdio.h>
int main(int argc, char **argv) {
    for (int i = 0; i < 2; i++) {
        void *library = dlopen(argv[1], RTLD_NOW);
        int value = ((int (*)(void))dlsym(library, "four"))();
        if (i) printf("%d\n", value);
        dlclose(library);
    }
    return 0;
}
#endif
