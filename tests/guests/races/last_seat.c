/* Three clerks sell two seats. They also race on statistics, which does no harm.
 *
 * pattern: RWR
 * location: seats
 * failure: assert
 * mended by: mutex
 */
#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

int seats = 2;
#ifdef MENDED
atomic_int requests, last_clerk, replies;
pthread_mutex_t selling = PTHREAD_MUTEX_INITIALIZER;
#else
int requests, last_clerk, replies;
#endif
pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void sell(void) {
    pthread_mutex_lock(&lock);
    int left = seats - 1; /* 3: read */
    assert(left >= 0);
    seats = left; /* 2: write */
    pthread_mutex_unlock(&lock);
}

static void *clerk(void *number) {
    requests++;
    last_clerk = (int)(long)number;
#ifdef MENDED
    pthread_mutex_lock(&selling);
#endif
    if (seats > 0) /* 1: read */
        sell();
#ifdef MENDED
    pthread_mutex_unlock(&selling);
#endif
    replies++;
    return NULL;
}

int main(void) {
    pthread_t clerks[3];
    for (long i = 0; i < 3; i++)
        pthread_create(&clerks[i], NULL, clerk, (void *)i);
    for (int i = 0; i < 3; i++)
        pthread_join(clerks[i], NULL);
    puts("sold out");
    return 0;
}
