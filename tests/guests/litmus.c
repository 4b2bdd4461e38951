/* Two threads each store to one variable and load the other, twice over. Their loads are printed. */
#include <pthread.h>
#include <stdio.h>

volatile int x, y;
int seen[4];

static void *left(void *unused) {
    x = 1, seen[0] = y;
    x = 2, seen[1] = y;
    return NULL;
}

static void *right(void *unused) {
    y = 1, seen[2] = x;
    y = 2, seen[3] = x;
    return NULL;
}

int main(void) {
    pthread_t first, second;
    pthread_create(&first, NULL, left, NULL);
    pthread_create(&second, NULL, right, NULL);
    pthread_join(first, NULL);
    pthread_join(second, NULL);
    printf("%d%d%d%d", seen[0], seen[1], seen[2], seen[3]);
}
