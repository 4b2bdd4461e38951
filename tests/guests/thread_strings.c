/* Two threads each measure and copy every ending of a string of their own. */
#include <pthread.h>
#include <string.h>

char texts[2][64] = {"0123456789", "abcdefghijklmnopqrst"}, copies[2][64];
pthread_barrier_t start;

static void *work(void *which) {
    pthread_barrier_wait(&start);
    for (const char *text = texts[(long)which]; *text; text++)
        if (strlen(text) < sizeof copies[0])
            strcpy(copies[(long)which], text);
    return NULL;
}

int main(void) {
    pthread_t threads[2];
    pthread_barrier_init(&start, NULL, 2);
    for (long i = 0; i < 2; i++)
        pthread_create(&threads[i], NULL, work, (void *)i);
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
