/* Two threads take the same two locks in opposite orders.
 *
 * pattern: deadlock
 * location: index_lock, cache_lock
 * failure: hang
 * mended by: lock order
 */
#include <pthread.h>
#include <stdio.h>

int indexed = 1, cached = 1;
pthread_mutex_t index_lock = PTHREAD_MUTEX_INITIALIZER, cache_lock = PTHREAD_MUTEX_INITIALIZER;

static void *insert(void *unused) {
    pthread_mutex_lock(&index_lock);
    indexed++;
    pthread_mutex_lock(&cache_lock); /* 1: lock */
    cached++;
    pthread_mutex_unlock(&cache_lock);
    pthread_mutex_unlock(&index_lock);
    return NULL;
}

static void *evict(void *unused) {
#ifdef MENDED
    pthread_mutex_lock(&index_lock);
    pthread_mutex_lock(&cache_lock);
#else
    pthread_mutex_lock(&cache_lock);
    pthread_mutex_lock(&index_lock); /* 2: lock */
#endif
    cached--;
    indexed--;
    pthread_mutex_unlock(&index_lock);
    pthread_mutex_unlock(&cache_lock);
    return NULL;
}

int main(void) {
    pthread_t first, second;
    pthread_create(&first, NULL, insert, NULL);
    pthread_create(&second, NULL, evict, NULL);
    pthread_join(first, NULL);
    pthread_join(second, NULL);
    printf("%d indexed, %d cached\n", indexed, cached);
    return 0;
}
