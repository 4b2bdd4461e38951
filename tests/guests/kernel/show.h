/* Each guest here prints what the kernel answered. The tests compare that with a native run. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#define SHOW(call) (errno = 0, show(#call, (long)(call)))
#define BAD ((void *)16)
#define RW (PROT_READ | PROT_WRITE)
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)

static long show(const char *text, long result) {
    printf("%s = %ld (%d)\n", text, result, result == -1 ? errno : 0);
    return result;
}

/* Without devices and inodes, and without the stack's extent, which Linux grows on demand. */
static void show_maps(void) {
    char line[512], range[64], access[8], offset[32];
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps)) {
        sscanf(line, "%s %s %s", range, access, offset);
        if (strstr(line, "[stack]")) break;
        printf("%s %s %s %s", range, access, offset, strlen(line) > 73 ? line + 73 : "\n");
    }
    printf("stack %s\n", access);
    fclose(maps);
}
