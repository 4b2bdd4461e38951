/* A worker is started before its settings are there.
 *
 * pattern: order
 * location: settings
 * failure: crash
 * mended by: barrier
 */
#include <pthread.h>
#include <stdio.h>

struct settings { int retries; };

struct settings defaults = {3};
struct settings *settings;
int attempts;
#ifdef MENDED
pthread_barrier_t configured;
#endif

static void *work(void *unused) {
#ifdef MENDED
    pthread_barrier_wait(&configured);
#endif
    attempts = settings->retries + 1; /* 1: read */
    return NULL;
}

int main(void) {
    pthread_t worker;
#ifdef MENDED
    pthread_barrier_init(&configured, NULL, 2);
#endif
    pthread_create(&worker, NULL, work, NULL);
    settings = &defaults; /* 2: write */
#ifdef MENDED
    pthread_barrier_wait(&configured);
#endif
    pthread_join(worker, NULL);
    printf("%d attempts\n", attempts);
    return 0;
}
