/* The queue is freed once the archive is written, though its consumer may not be done.
 *
 * pattern: order
 * location: queue
 * failure: crash
 * mended by: semaphore
 */
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>

struct queue { int waiting; };

struct queue *queue;
int left_over = -1;
unsigned checksum;
#ifdef MENDED
sem_t consumed;
#endif

static void *consume(void *unused) {
    left_over = queue->waiting; /* 2: read */
#ifdef MENDED
    sem_post(&consumed);
#endif
    return NULL;
}

static void *finish(void *unused) {
    for (unsigned block = 0; block < 50; block++)
        checksum = checksum * 31 + block;
#ifdef MENDED
    sem_wait(&consumed);
#endif
    struct queue *old = queue;
    queue = NULL; /* 1: write */
    free(old);
    return NULL;
}

int main(void) {
    queue = calloc(1, sizeof *queue);
#ifdef MENDED
    sem_init(&consumed, 0, 0);
#endif
    pthread_t first, second;
    pthread_create(&first, NULL, consume, NULL);
    pthread_create(&second, NULL, finish, NULL);
    pthread_join(first, NULL);
    pthread_join(second, NULL);
    printf("%d left over\n", left_over);
    return 0;
}
