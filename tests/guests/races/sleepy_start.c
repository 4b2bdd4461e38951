/* Main sleeps for as long as the listener ought to need, instead of waiting for it.
 *
 * pattern: order
 * location: port
 * failure: assert
 * mended by: condition variable
 */
#include <assert.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

int port;
#ifdef MENDED
pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
pthread_cond_t bound = PTHREAD_COND_INITIALIZER;
#endif

static void *listener(void *unused) {
#ifdef MENDED
    pthread_mutex_lock(&lock);
#endif
    port = 8080; /* 2: write */
#ifdef MENDED
    pthread_cond_signal(&bound);
    pthread_mutex_unlock(&lock);
#endif
    return NULL;
}

int main(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, listener, NULL);
#ifdef MENDED
    pthread_mutex_lock(&lock);
    while (port == 0)
        pthread_cond_wait(&bound, &lock);
    pthread_mutex_unlock(&lock);
#else
    usleep(20000);
#endif
    int target = port; /* 1: read */
    assert(target != 0);
    pthread_join(thread, NULL);
    printf("port %d\n", target);
    return 0;
}
