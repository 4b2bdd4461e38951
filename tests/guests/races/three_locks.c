/* Three transfers each lock their source and then their target, and together they form a ring.
 *
 * pattern: deadlock
 * location: locks[0], locks[1], locks[2]
 * failure: hang
 * mended by: lock order
 * preemptions: 2
 */
#include <pthread.h>
#include <stdio.h>

int balances[3] = {10, 20, 30};
pthread_mutex_t locks[3] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};

static void *transfer(void *source) {
    int from = (int)(long)source, to = from == 2 ? 0 : from + 1;
#ifdef MENDED
    pthread_mutex_lock(&locks[from < to ? from : to]);
    pthread_mutex_lock(&locks[from < to ? to : from]);
#else
    pthread_mutex_lock(&locks[from]);
    pthread_mutex_lock(&locks[to]); /* 1: lock, 2: lock, 3: lock */
#endif
    balances[from] -= 5;
    balances[to] += 5;
    pthread_mutex_unlock(&locks[to]);
    pthread_mutex_unlock(&locks[from]);
    return NULL;
}

int main(void) {
    pthread_t tellers[3];
    for (long i = 0; i < 3; i++)
        pthread_create(&tellers[i], NULL, transfer, (void *)i);
    for (int i = 0; i < 3; i++)
        pthread_join(tellers[i], NULL);
    printf("%d %d %d\n", balances[0], balances[1], balances[2]);
    return 0;
}
