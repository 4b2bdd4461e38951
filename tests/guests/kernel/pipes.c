#include "show.h"
#include <poll.h>
#include <sys/select.h>

int main(void) {
    static char block[100000];
    int ends[2];
    fd_set set;
    SHOW(pipe2(ends, O_NONBLOCK));
    struct pollfd both[] = {{ends[0], POLLIN}, {ends[1], POLLOUT}, {40, POLLIN}, {-1}};
    SHOW(read(ends[0], block, 1));
    SHOW(poll(both, 1, 5));
    SHOW(write(ends[1], block, sizeof block));
    SHOW(write(ends[1], block, 1));
    SHOW(poll(both, 4, -1));
    printf("%x %x %x\n", both[0].revents, both[1].revents, both[2].revents);
    FD_ZERO(&set);
    FD_SET(ends[0], &set), FD_SET(ends[1], &set);
    SHOW(select(10, &set, 0, 0, 0));
    SHOW(FD_ISSET(ends[1], &set));
    SHOW(lseek(ends[0], 0, SEEK_SET));
    SHOW(close(ends[1]));
    SHOW(read(ends[0], block, sizeof block));
    SHOW(read(ends[0], block, 1));
    SHOW(pipe(ends) + close(ends[0]));
    signal(SIGPIPE, SIG_IGN);
    SHOW(write(ends[1], block, 1));
    signal(SIGPIPE, SIG_DFL);
    fflush(stdout);
    write(ends[1], block, 1);
}
