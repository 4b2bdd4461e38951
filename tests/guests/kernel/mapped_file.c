#include "show.h"

static void past_end(int signal, siginfo_t *info, void *context) {
    printf("signal %d code %d at %p\n", signal, info->si_code, info->si_addr);
    exit(0);
}

int main(void) {
    char text[8] = "";
    int fd = open("mapped", O_RDWR | O_CREAT, 0600);
    SHOW(write(fd, "abcdef", 6));
    char *private = mmap(0, 4, RW, MAP_PRIVATE, fd, 0), *shared = mmap(0, 3 * 4096, RW, MAP_SHARED, fd, 0);
    private[0] = 'P', shared[1] = 'S';
    SHOW(pread(fd, text, 7, 0));
    SHOW(pwrite(fd, "W", 1, 2));
    printf("%s %s %s\n", text, private, shared);
    SHOW(ftruncate(fd, 4100));
    shared[4097] = 'E';
    SHOW(mmap(0, 4096, RW, MAP_SHARED, open("mapped", O_RDONLY), 0));
    SHOW(mmap(0, 4096, PROT_READ, MAP_PRIVATE, open(".", O_RDONLY), 0));
    show_maps();
    sigaction(SIGBUS, &(struct sigaction){.sa_sigaction = past_end, .sa_flags = SA_SIGINFO}, 0);
    return shared[2 * 4096];
}
