/* Threads that hand values to each other. `detour` changes only the length of a path, and so moves later switches. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORKERS 3

pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
int detour, seed, ready, message, answer, total, helpers, unlocks, squares[WORKERS], helped[WORKERS];
__thread int own;

static void dawdle(void) {
    if (detour)
        for (volatile int n = 0; n < 70; n++) {}
}

static void team(void *(*work)(void *), long size) {
    pthread_t threads[WORKERS];
    for (long n = 0; n < size; n++) {
        pthread_create(&threads[n], NULL, work, (void *)n);
        dawdle();
    }
    for (long n = 0; n < size; n++) pthread_join(threads[n], NULL);
}

static void *square(void *argument) {
    long n = (long)argument;
    int *block = malloc(sizeof *block);
    *block = 0;
    for (int i = 0; i < 20; i++) {
        pthread_mutex_lock(&lock);
        *block += n * n;
        pthread_mutex_unlock(&lock);
    }
    squares[n] = *block;
    free(block);
    return NULL;
}

static void *count(void *argument) {
    if (!argument) dawdle();
    for (int i = 0; i < 20; i++) {
        pthread_mutex_lock(&lock);
        total += (long)argument + 1;
        pthread_mutex_unlock(&lock);
    }
    return NULL;
}

static void *produce(void *argument) {
    own = (long)argument + 1;
    pthread_mutex_lock(&lock);
    message = own * 2;
    ready = 1;
    pthread_cond_signal(&changed);
    pthread_mutex_unlock(&lock);
    return NULL;
}

static void *consume(void *place) {
    pthread_mutex_lock(&lock);
    while (!ready) pthread_cond_wait(&changed, &lock);
    int taken = message;
    pthread_mutex_unlock(&lock);
    *(int *)place = taken + 1;
    return (void *)(long)(taken * 3);
}

static void relay(void) {
    pthread_t producer, consumer;
    int noted;
    void *result;
    pthread_create(&consumer, NULL, consume, &noted);
    pthread_create(&producer, NULL, produce, (void *)(long)seed);
    pthread_join(consumer, &result);
    pthread_join(producer, NULL);
    answer = (long)result;
}

static void *help(void *argument) {
    helped[(long)argument] = 7;
    return NULL;
}

static void *forget(void *argument) {
    pthread_mutex_lock(&lock);
    if (unlocks) pthread_mutex_unlock(&lock);
    return argument;
}

static void *mark(void *argument) {
    answer = 0;
    for (volatile int n = 0; n < (argument ? 10 : 600); n++) {}
    answer = (long)argument + 1;
    return NULL;
}

static void note(int signal) { ready = signal; }

static void *await(void *unused) {
    while (!*(volatile int *)&ready) {}
    squares[1] = ready;
    return NULL;
}

static void poke(void) {
    pthread_t thread;
    signal(SIGUSR1, note);
    pthread_create(&thread, NULL, await, NULL);
    pthread_kill(thread, SIGUSR1);
    pthread_join(thread, NULL);
}

static void *add_up(void *argument) {
    int sum = 0;
    for (int i = 0; i < 5; i++) sum += i;
    squares[(long)argument] = sum;
    return NULL;
}

/* The second thread gets the first one's stack if that has ended. */
static void detach(void) {
    pthread_t first, second;
    pthread_create(&first, NULL, add_up, (void *)1);
    pthread_detach(first);
    for (volatile int n = 0; n < 500; n++) {}
    pthread_create(&second, NULL, add_up, (void *)2);
    pthread_join(second, NULL);
}

static pthread_barrier_t round_over;
static int rounds;

static void *churn(void *argument) {
    for (int round = 0; round < rounds; round++) {
        for (int i = 0; i < 500; i++) squares[(long)argument] += i;
        pthread_barrier_wait(&round_over);
    }
    return NULL;
}

int main(int argc, char **argv) {
    detour = 0;
    rounds = argc > 2 ? atoi(argv[2]) : 0;
    pthread_barrier_init(&round_over, NULL, WORKERS);
    seed = 5;
    helpers = 2;
    unlocks = 1;
    if (!strcmp(argv[1], "square")) team(square, WORKERS);
    if (!strcmp(argv[1], "count")) team(count, WORKERS);
    if (!strcmp(argv[1], "relay")) relay();
    if (!strcmp(argv[1], "help")) team(help, helpers);
    if (!strcmp(argv[1], "forget")) team(forget, 2);
    if (!strcmp(argv[1], "mark")) team(mark, WORKERS);
    if (!strcmp(argv[1], "detach")) detach();
    if (!strcmp(argv[1], "poke")) poke();
    if (!strcmp(argv[1], "churn")) team(churn, WORKERS);
    printf("%d %d %d %d\n", answer, total, squares[1] + squares[2], helped[0] + helped[1] + helped[2]);
}
