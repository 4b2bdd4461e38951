/* Each operation of the stack takes its lock, but the last job can go between `is_empty` and `pop`.
 *
 * pattern: RWR
 * location: depth
 * failure: assert
 * mended by: mutex
 */
#include <assert.h>
#include <pthread.h>
#include <stdio.h>

int jobs[4] = {42};
int depth = 1;
pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
#ifdef MENDED
pthread_mutex_t taking = PTHREAD_MUTEX_INITIALIZER;
#endif

static int is_empty(void) {
    pthread_mutex_lock(&lock);
    int empty = depth == 0; /* 1: read */
    pthread_mutex_unlock(&lock);
    return empty;
}

static int pop(void) {
    pthread_mutex_lock(&lock);
    int top = depth - 1; /* 3: read */
    assert(top >= 0);
    int job = jobs[top];
    depth = top; /* 2: write */
    pthread_mutex_unlock(&lock);
    return job;
}

static void *work(void *taken) {
#ifdef MENDED
    pthread_mutex_lock(&taking);
#endif
    if (!is_empty())
        *(int *)taken = pop();
#ifdef MENDED
    pthread_mutex_unlock(&taking);
#endif
    return NULL;
}

int main(void) {
    int taken[2] = {0, 0};
    pthread_t first, second;
    pthread_create(&first, NULL, work, &taken[0]);
    pthread_create(&second, NULL, work, &taken[1]);
    pthread_join(first, NULL);
    pthread_join(second, NULL);
    printf("job %d\n", taken[0] + taken[1]);
    return 0;
}
