/* A path is built by two string calls, and a third can see it half built.
 *
 * pattern: WRW
 * location: path
 * failure: assert
 * mended by: mutex
 */
#include <assert.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

char path[64] = "/var/old/state.db";
const char *directory = "/var/new/", *name = "state.db";
#ifdef MENDED
pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
#endif

static void *relocate(void *unused) {
#ifdef MENDED
    pthread_mutex_lock(&lock);
#endif
    strcpy(path, directory); /* 1: write */
    strcat(path, name); /* 3: write */
#ifdef MENDED
    pthread_mutex_unlock(&lock);
#endif
    return NULL;
}

static void *save(void *unused) {
#ifdef MENDED
    pthread_mutex_lock(&lock);
#endif
    const char *extension = strchr(path, '.'); /* 2: read */
#ifdef MENDED
    pthread_mutex_unlock(&lock);
#endif
    assert(extension != NULL);
    return NULL;
}

int main(void) {
    pthread_t first, second;
    pthread_create(&first, NULL, relocate, NULL);
    pthread_create(&second, NULL, save, NULL);
    pthread_join(first, NULL);
    pthread_join(second, NULL);
    puts(path);
    return 0;
}
