/* A function returns its result in a static variable, as `gmtime` does, and two threads call it.
 *
 * pattern: WWR
 * location: minutes
 * failure: assert
 * mended by: mutex
 */
#include <assert.h>
#include <pthread.h>
#include <stdio.h>

int minutes;
#ifdef MENDED
pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
#endif

static const int *to_minutes(int hours) {
    minutes = hours * 60; /* 1: write, 2: write */
    return &minutes;
}

static void *book(void *argument) {
    int hours = (int)(long)argument;
#ifdef MENDED
    pthread_mutex_lock(&lock);
#endif
    const int *result = to_minutes(hours);
    int booked = *result; /* 3: read */
#ifdef MENDED
    pthread_mutex_unlock(&lock);
#endif
    assert(booked / 60 == hours);
    return NULL;
}

int main(void) {
    pthread_t first, second;
    pthread_create(&first, NULL, book, (void *)2);
    pthread_create(&second, NULL, book, (void *)5);
    pthread_join(first, NULL);
    pthread_join(second, NULL);
    puts("booked");
    return 0;
}
