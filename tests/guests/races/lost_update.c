/* Two threads add to one total, and one's addition can be lost.
 *
 * pattern: RWW
 * location: total
 * failure: assert
 * mended by: atomics
 */
#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

#ifdef MENDED
atomic_long total;
#else
long total;
#endif

static void *add(void *amount) {
#ifdef MENDED
    atomic_fetch_add(&total, (long)amount);
#else
    long before = total; /* 1: read */
    total = before + (long)amount; /* 2: write, 3: write */
#endif
    return NULL;
}

int main(void) {
    pthread_t first, second;
    pthread_create(&first, NULL, add, (void *)3);
    pthread_create(&second, NULL, add, (void *)4);
    pthread_join(first, NULL);
    pthread_join(second, NULL);
    assert(total == 7);
    puts("added");
    return 0;
}
