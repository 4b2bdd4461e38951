/* A monitor tests a session's query and then follows the pointer, which the session clears when it is done.
 *
 * pattern: RWR
 * location: session.query
 * failure: crash
 * mended by: mutex
 */
#include <pthread.h>
#include <stdio.h>

struct query { int rows; };

struct query current = {12};
struct { int id; struct query *query; } session = {7, &current};
int rows_pending;
#ifdef MENDED
pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
#endif

static void *monitor(void *unused) {
#ifdef MENDED
    pthread_mutex_lock(&lock);
#endif
    if (session.query != NULL) /* 1: read */
        rows_pending = session.query->rows; /* 3: read */
#ifdef MENDED
    pthread_mutex_unlock(&lock);
#endif
    return NULL;
}

static void *finish(void *unused) {
#ifdef MENDED
    pthread_mutex_lock(&lock);
#endif
    session.query = NULL; /* 2: write */
#ifdef MENDED
    pthread_mutex_unlock(&lock);
#endif
    return NULL;
}

int main(void) {
    pthread_t first, second;
    pthread_create(&first, NULL, monitor, NULL);
    pthread_create(&second, NULL, finish, NULL);
    pthread_join(first, NULL);
    pthread_join(second, NULL);
    puts("closed");
    return 0;
}
