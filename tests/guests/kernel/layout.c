#include "show.h"
#include <elf.h>

int main(int argc, char **argv, char **environment) {
    printf("%p %p %p\n", argv, argv[0], sbrk(0));
    while (*environment) environment++;
    for (unsigned long *entry = (void *)(environment + 1); *entry; entry += 2) {
        int key = *entry;
        int is_place = (key >= AT_PHDR && key <= AT_ENTRY) || key == AT_RANDOM || key == AT_EXECFN || key == AT_PLATFORM;
        printf("%d %lx\n", key, is_place ? entry[1] : 0);
    }
    for (long size = 1 << 12; size <= 1 << 22; size <<= 5) SHOW(mmap(0, size, RW, ANONYMOUS, -1, 0));
    show_maps();
}
