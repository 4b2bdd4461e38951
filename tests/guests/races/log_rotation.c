/* While the log is rotated there is none, and a writer can come just then.
 *
 * pattern: WRW
 * location: active
 * failure: crash
 * mended by: mutex
 */
#include <pthread.h>
#include <stdio.h>

struct log { int entries; };

struct log logs[2];
struct log *active = &logs[0];
#ifdef MENDED
pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
#endif

static void *rotate(void *unused) {
#ifdef MENDED
    pthread_mutex_lock(&lock);
#endif
    active = NULL; /* 1: write */
    struct log *next = &logs[1];
    next->entries = 0;
    active = next; /* 3: write */
#ifdef MENDED
    pthread_mutex_unlock(&lock);
#endif
    return NULL;
}

static void *append(void *unused) {
#ifdef MENDED
    pthread_mutex_lock(&lock);
#endif
    struct log *log = active; /* 2: read */
    log->entries++;
#ifdef MENDED
    pthread_mutex_unlock(&lock);
#endif
    return NULL;
}

int main(void) {
    pthread_t first, second;
    pthread_create(&first, NULL, rotate, NULL);
    pthread_create(&second, NULL, append, NULL);
    pthread_join(first, NULL);
    pthread_join(second, NULL);
    printf("%d entry\n", logs[0].entries + logs[1].entries);
    return 0;
}
