/* `seek` and `fetch` each take the table's lock, but another thread can seek between them.
 *
 * pattern: WWR
 * location: table.cursor
 * failure: assert
 * mended by: semaphore
 */
#include <assert.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>

struct { int keys[4]; int cursor; } table = {{100, 101, 102, 103}, 0};
pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
#ifdef MENDED
sem_t turn;
#endif

static void seek(int row) {
    pthread_mutex_lock(&lock);
    table.cursor = row; /* 1: write, 2: write */
    pthread_mutex_unlock(&lock);
}

static int fetch(void) {
    pthread_mutex_lock(&lock);
    int key = table.keys[table.cursor]; /* 3: read */
    pthread_mutex_unlock(&lock);
    return key;
}

static void *look_up(void *argument) {
    int row = (int)(long)argument;
#ifdef MENDED
    sem_wait(&turn);
#endif
    seek(row);
    int key = fetch();
#ifdef MENDED
    sem_post(&turn);
#endif
    assert(key == 100 + row);
    return NULL;
}

int main(void) {
#ifdef MENDED
    sem_init(&turn, 0, 1);
#endif
    pthread_t first, second;
    pthread_create(&first, NULL, look_up, (void *)1);
    pthread_create(&second, NULL, look_up, (void *)3);
    pthread_join(first, NULL);
    pthread_join(second, NULL);
    puts("found");
    return 0;
}
