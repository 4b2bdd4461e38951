/* One thread changes a setting and puts it back. The other fails only if both are preempted.
 *
 * pattern: WWR
 * location: radix
 * failure: assert
 * mended by: mutex
 * preemptions: 2
 */
#include <assert.h>
#include <pthread.h>
#include <stdio.h>

int radix = 10;
int dump_width;
#ifdef MENDED
pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
#endif

static int digits(int number, int base) {
    int count = 1;
    while ((number /= base) != 0)
        count++;
    return count;
}

static void *invoice(void *unused) {
#ifdef MENDED
    pthread_mutex_lock(&lock);
#endif
    radix = 10; /* 1: write */
    int width = digits(1000, radix); /* 3: read */
#ifdef MENDED
    pthread_mutex_unlock(&lock);
#endif
    assert(width == 4);
    return NULL;
}

static void *dump(void *unused) {
#ifdef MENDED
    pthread_mutex_lock(&lock);
#endif
    int saved = radix;
    radix = 16; /* 2: write */
    dump_width = digits(48879, radix);
    radix = saved;
#ifdef MENDED
    pthread_mutex_unlock(&lock);
#endif
    return NULL;
}

int main(void) {
    pthread_t first, second;
    pthread_create(&first, NULL, invoice, NULL);
    pthread_create(&second, NULL, dump, NULL);
    pthread_join(first, NULL);
    pthread_join(second, NULL);
    puts("printed");
    return 0;
}
