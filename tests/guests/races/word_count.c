/* Two threads count words into one total. Nothing checks it, so a lost count only shows in the output.
 *
 * pattern: RWW
 * location: words
 * failure: output
 * mended by: atomics
 * output: 9 words
 */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

#ifdef MENDED
atomic_int words;
#else
int words;
#endif

static void *count(void *line) {
    int found = 1;
    for (const char *letter = line; *letter; letter++)
        found += *letter == ' ';
#ifdef MENDED
    atomic_fetch_add(&words, found);
#else
    int before = words; /* 1: read */
    words = before + found; /* 2: write, 3: write */
#endif
    return NULL;
}

int main(void) {
    pthread_t first, second;
    pthread_create(&first, NULL, count, "the quick brown fox");
    pthread_create(&second, NULL, count, "jumps over the lazy dog");
    pthread_join(first, NULL);
    pthread_join(second, NULL);
    printf("%d words\n", (int)words);
    return 0;
}
