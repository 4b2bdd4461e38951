/* Workers that share a mutex, a condition variable, a timed wait, a pipe and a spin loop. The output is fixed. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define WORKERS 2
#define ROUNDS 6

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static int total, arrived, ends[2];
static int unshared;
static _Atomic int may_start;
static __thread int mine;

__attribute__((noipa)) static int descend(int depth, int seed) {
    volatile int here = seed + depth;
    int below = depth ? descend(depth - 1, seed) : 0;
    return here + below;
}

static void *work(void *result) {
    int *kept = malloc(ROUNDS * sizeof *kept), sum = 0;
    for (may_start++; may_start <= WORKERS;) continue;
    for (int round = 0; round < ROUNDS; round++) {
        kept[round] = descend(2, round);
        mine += kept[round];
        pthread_mutex_lock(&lock);
        int seen = total;
        total = seen + descend(1, round);
        pthread_mutex_unlock(&lock);
    }
    for (int round = 0; round < ROUNDS; round++) sum += kept[round];
    free(kept);
    *(int *)result = sum + mine;
    pthread_mutex_lock(&lock);
    arrived++;
    pthread_cond_signal(&changed);
    pthread_mutex_unlock(&lock);
    return NULL;
}

static void *send_late(void *unused) {
    usleep(1000);
    return (void *)write(ends[1], "abcd", 4);
}

int main(void) {
    pthread_t threads[WORKERS], sender;
    int results[WORKERS] = {0};
    char text[8] = "";
    struct timespec late;
    for (int n = 0; n < WORKERS; n++) pthread_create(&threads[n], NULL, work, &results[n]);
    clock_gettime(CLOCK_REALTIME, &late);
    late.tv_sec += 60;
    may_start++;
    pthread_mutex_lock(&lock);
    while (arrived < WORKERS && !pthread_cond_timedwait(&changed, &lock, &late)) continue;
    pthread_mutex_unlock(&lock);
    for (int n = 0; n < WORKERS; n++) pthread_join(threads[n], NULL);
    if (pipe(ends)) return 1;
    pthread_create(&sender, NULL, send_late, NULL);
    unshared = read(ends[0], text, 4);
    pthread_join(sender, NULL);
    printf("%d %d %d %d %s\n", total, results[0], results[1], unshared, text);
}
