#include <unistd.h>

extern volatile int finished;

void show(void) {
    char digit = '0' + finished;
    write(1, &digit, 1);
}
