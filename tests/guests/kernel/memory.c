#include "show.h"

int main(void) {
    char *p = mmap(0, 8 * 4096, RW, ANONYMOUS, -1, 0), *q;
    memset(p, 7, 8 * 4096);
    SHOW(munmap(p + 4096, 4096));
    SHOW(mprotect(p, 3 * 4096, PROT_READ));
    unsigned char resident[3] = {0};
    SHOW(mincore(p, 3 * 4096, resident));
    SHOW(mincore(p + 1, 1, resident));
    SHOW(mincore(p + 2 * 4096, 4097, resident));
    SHOW(resident[1] + resident[2]);
    SHOW(munmap(p + 1, 4096));
    SHOW(munmap(p, 0));
    SHOW(mmap(0, 0, RW, ANONYMOUS, -1, 0));
    SHOW(mmap(0, -8192, RW, ANONYMOUS, -1, 0));
    SHOW(mmap(0, 4096, RW, MAP_ANONYMOUS, -1, 0));
    SHOW(mmap(0, 4096, RW, MAP_PRIVATE, 9, 0));
    SHOW(mmap(p, 4096, RW, ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0));
    SHOW(mmap((void *)0x20000000, 4096, RW, ANONYMOUS, -1, 0));
    SHOW(madvise(p + 2 * 4096, 4096, MADV_DONTNEED));
    SHOW(madvise(p, 3 * 4096, MADV_NORMAL));
    SHOW(p[2 * 4096] + p[3 * 4096]);
    SHOW(mremap(p + 2 * 4096, 2 * 4096, 4 * 4096, 0));
    SHOW(mremap(p + 4096, 4096, 8192, MREMAP_MAYMOVE));
    SHOW(q = mremap(p + 3 * 4096, 2 * 4096, 64 * 4096, MREMAP_MAYMOVE));
    SHOW(q[4096] * 10 + q[3 * 4096]);
    SHOW(mremap(q, 64 * 4096, 4096, 0));
    SHOW(mremap(q, 4096, 8192, 0));
    SHOW(q = sbrk(8192));
    q[5000] = 1;
    SHOW(sbrk(-8192));
    SHOW(sbrk(8192));
    SHOW(q[5000]);
    SHOW(syscall(SYS_brk, 1));
    SHOW(syscall(SYS_brk, -4096L));
    show_maps();
}
