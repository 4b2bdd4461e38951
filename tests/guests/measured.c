/* Two library calls, in a program that any C library links. */
#include <string.h>

char text[] = "seven", copy[32];

int main(void) {
    strcpy(copy, text);
    return strlen(copy) != 5;
}
