/* Main waits with no condition to test, so a signal that comes first is lost.
 *
 * pattern: order
 * location: finished
 * failure: hang
 * mended by: condition variable
 */
#include <pthread.h>
#include <stdio.h>

int answer;
pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
pthread_cond_t finished = PTHREAD_COND_INITIALIZER;

static void *work(void *unused) {
    pthread_mutex_lock(&lock);
    answer = 42;
    pthread_cond_signal(&finished); /* 1: signal */
    pthread_mutex_unlock(&lock);
    return NULL;
}

int main(void) {
    pthread_t worker;
    pthread_create(&worker, NULL, work, NULL);
    pthread_mutex_lock(&lock);
#ifdef MENDED
    while (answer == 0)
        pthread_cond_wait(&finished, &lock);
#else
    pthread_cond_wait(&finished, &lock); /* 2: wait */
#endif
    pthread_mutex_unlock(&lock);
    pthread_join(worker, NULL);
    printf("%d\n", answer);
    return 0;
}
