/* One thread checks a name's length and then copies it. Another can read a longer name in between.
 *
 * pattern: RWR
 * location: request
 * failure: crash
 * mended by: mutex
 * input: overrun.txt
 */
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

char request[256] = "guest";
int visits;
#ifdef MENDED
pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
#endif

static void *greet(void *unused) {
    struct { char name[16]; int *counter; } visitor = {"", &visits};
#ifdef MENDED
    pthread_mutex_lock(&lock);
#endif
    if (strlen(request) < sizeof visitor.name) /* 1: read */
        strcpy(visitor.name, request); /* 3: read */
#ifdef MENDED
    pthread_mutex_unlock(&lock);
#endif
    ++*visitor.counter;
    return NULL;
}

static void *receive(void *unused) {
#ifdef MENDED
    pthread_mutex_lock(&lock);
#endif
    ssize_t length = read(0, request, sizeof request - 1); /* 2: write */
#ifdef MENDED
    pthread_mutex_unlock(&lock);
#endif
    return length < 0 ? "no input" : NULL;
}

int main(void) {
    pthread_t first, second;
    pthread_create(&first, NULL, greet, NULL);
    pthread_create(&second, NULL, receive, NULL);
    pthread_join(first, NULL);
    pthread_join(second, NULL);
    printf("%d visit\n", visits);
    return 0;
}
