/* Two workers sum blocks in a loop and add each to one total. A run takes about 50,000 instructions.
 *
 * pattern: RWW
 * location: total
 * failure: assert
 * mended by: mutex
 */
#include <assert.h>
#include <pthread.h>
#include <stdio.h>

#ifndef SCALE
#define SCALE 1
#endif
enum { BLOCK = 100, SHARE = 2100 * SCALE };

long total;
#ifdef MENDED
pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
#endif

static long sum(int from, int to) {
    long result = 0;
    for (int i = from; i < to; i++)
        result += 2 * i + 1;
    return result;
}

static void add(long block) {
#ifdef MENDED
    pthread_mutex_lock(&lock);
#endif
    long before = total; /* 1: read */
    total = before + block; /* 2: write, 3: write */
#ifdef MENDED
    pthread_mutex_unlock(&lock);
#endif
}

static void *work(void *start) {
    int next = (int)(long)start, end = next + SHARE;
    for (; next < end; next += BLOCK)
        add(sum(next, next + BLOCK));
    return NULL;
}

int main(void) {
    pthread_t first, second;
    pthread_create(&first, NULL, work, (void *)0);
    pthread_create(&second, NULL, work, (void *)SHARE);
    pthread_join(first, NULL);
    pthread_join(second, NULL);
    assert(total == 4L * SHARE * SHARE);
    puts("summed");
    return 0;
}
