/* A job on main's stack shows its progress before it is clamped.
 *
 * pattern: WRW
 * location: main::job.percent
 * failure: assert
 * mended by: atomics
 */
#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

struct job {
    int done, expected;
#ifdef MENDED
    atomic_int percent;
#else
    int percent;
#endif
};

static void *advance(void *argument) {
    struct job *job = argument;
    job->done += 30;
    int percent = 100 * job->done / job->expected;
#ifdef MENDED
    atomic_store(&job->percent, percent > 100 ? 100 : percent);
#else
    job->percent = percent; /* 1: write */
    if (percent > 100)
        job->percent = 100; /* 3: write */
#endif
    return NULL;
}

static void *draw(void *argument) {
    struct job *job = argument;
    int width = job->percent / 10; /* 2: read */
    assert(width <= 10);
    return NULL;
}

int main(void) {
    struct job job = {90, 100, 90};
    pthread_t first, second;
    pthread_create(&first, NULL, advance, &job);
    pthread_create(&second, NULL, draw, &job);
    pthread_join(first, NULL);
    pthread_join(second, NULL);
    printf("%d%%\n", (int)job.percent);
    return 0;
}
