/* Calls each string and memory function once on `arena`, one to a line. A comment gives what the call must read and
 * write there, as OFFSET:SIZE. Build it with -fno-builtin. */
#define _GNU_SOURCE
#include <string.h>
#include <strings.h>

char arena[8192] __attribute__((aligned(64)));
volatile long sink;

#define HELLO (arena + 3)    /* "hello, wide world" */
#define HELP (arena + 70)    /* "help" */
#define LOUD (arena + 133)   /* "HELLO, Wide" */
#define WIDE (arena + 200)   /* "wide" */
#define SET (arena + 261)    /* "leh" */
#define EMPTY (arena + 330)
#define OUT (arena + 401)
#define LONG (arena + 1025)  /* 3000 letters */
#define FAR (arena + 4099)
#define USE(value) sink = (long)(value)

void *__memcpy_chk(void *, const void *, size_t, size_t), *__memmove_chk(void *, const void *, size_t, size_t);
void *__mempcpy_chk(void *, const void *, size_t, size_t), *__memset_chk(void *, int, size_t, size_t);
char *__strcpy_chk(char *, const char *, size_t), *__stpcpy_chk(char *, const char *, size_t);
char *__strncpy_chk(char *, const char *, size_t, size_t), *__stpncpy_chk(char *, const char *, size_t, size_t);
char *__strcat_chk(char *, const char *, size_t), *__strncat_chk(char *, const char *, size_t, size_t);
void __explicit_bzero_chk(void *, size_t, size_t);
int __memcmpeq(const void *, const void *, size_t);

static void put(char *place, const char *text) {
    while ((*place++ = *text++)) {}
}

int main(void) {
    put(HELLO, "hello, wide world"), put(HELP, "help"), put(LOUD, "HELLO, Wide"), put(WIDE, "wide"), put(SET, "leh");
    memset(LONG, 'x', 3000); // writes 1025:3000
    USE(strlen(HELLO)); // reads 3:18
    USE(strlen(EMPTY)); // reads 330:1
    USE(strlen(LONG)); // reads 1025:3001
    USE(strnlen(HELLO, 5)); // reads 3:5
    USE(strnlen(HELP, 50)); // reads 70:5
    memcpy(OUT, HELLO, 7); // reads 3:7 writes 401:7
    memcpy(OUT, HELLO, 0); // nothing
    memcpy(FAR, LONG, 3000); // reads 1025:3000 writes 4099:3000
    memmove(OUT + 2, OUT, 40); // reads 401:40 writes 403:40
    USE(mempcpy(OUT, HELP, 3)); // reads 70:3 writes 401:3
    bcopy(HELLO, OUT, 11); // reads 3:11 writes 401:11
    memccpy(OUT, HELLO, ',', 30); // reads 3:6 writes 401:6
    memccpy(OUT, HELLO, '?', 9); // reads 3:9 writes 401:9
    bzero(OUT, 33); // writes 401:33
    explicit_bzero(OUT, 5); // writes 401:5
    strcpy(FAR, LONG); // reads 1025:3001 writes 4099:3001
    strcpy(OUT, HELLO); // reads 3:18 writes 401:18
    strncpy(OUT, HELLO, 4); // reads 3:4 writes 401:4
    strncpy(OUT, HELP, 20); // reads 70:5 writes 401:20
    USE(stpncpy(OUT, HELP, 9)); // reads 70:5 writes 401:9
    USE(stpcpy(OUT, HELP)); // reads 70:5 writes 401:5
    strcat(OUT, WIDE); // reads 401:5 200:5 writes 405:5
    strncat(OUT, HELLO, 5); // reads 401:9 3:5 writes 409:6
    strncat(OUT, SET, 50); // reads 401:14 261:4 writes 414:4
    USE(memcmp(HELLO, HELP, 5)); // reads 3:4 70:4
    USE(memcmp(FAR, LONG, 2000)); // reads 4099:2000 1025:2000
    USE(bcmp(HELLO, HELP, 3)); // reads 3:3 70:3
    USE(strcmp(HELLO, HELP)); // reads 3:4 70:4
    USE(strcmp(FAR, LONG)); // reads 4099:3001 1025:3001
    USE(strncmp(HELLO, HELP, 2)); // reads 3:2 70:2
    USE(strcasecmp(HELLO, LOUD)); // reads 3:12 133:12
    USE(strncasecmp(HELLO, LOUD, 6)); // reads 3:6 133:6
    USE(memchr(HELLO, 'w', 17)); // reads 3:8
    USE(memchr(HELLO, '?', 10)); // reads 3:10
    USE(memrchr(HELLO, 'w', 17)); // reads 15:5
    USE(memrchr(HELLO, '?', 10)); // reads 3:10
    USE(strchr(HELLO, ',')); // reads 3:6
    USE(strchr(HELLO, '?')); // reads 3:18
    USE(strchrnul(HELP, '?')); // reads 70:5
    USE(strrchr(HELLO, 'h')); // reads 3:18
    USE(strspn(HELLO, SET)); // reads 3:5 261:4
    USE(strcspn(WIDE, SET)); // reads 200:4 261:4
    USE(strpbrk(WIDE, SET)); // reads 200:4 261:4
    USE(strstr(HELLO, WIDE)); // reads 3:11 200:5
#ifdef __GLIBC__
    USE(rawmemchr(HELLO, 'o')); // reads 3:5
    USE(__memcmpeq(HELLO, HELP, 3)); // reads 3:3 70:3
    __memcpy_chk(OUT, HELLO, 7, 99); // reads 3:7 writes 401:7
    __memmove_chk(OUT, HELLO, 8, 99); // reads 3:8 writes 401:8
    __mempcpy_chk(OUT, HELLO, 9, 99); // reads 3:9 writes 401:9
    __memset_chk(OUT, 1, 10, 99); // writes 401:10
    __explicit_bzero_chk(OUT, 11, 99); // writes 401:11
    __strncpy_chk(OUT, HELP, 12, 99); // reads 70:5 writes 401:12
    __stpncpy_chk(OUT, HELP, 13, 99); // reads 70:5 writes 401:13
    __stpcpy_chk(OUT, HELLO, 99); // reads 3:18 writes 401:18
    __strcpy_chk(OUT, HELP, 99); // reads 70:5 writes 401:5
    __strcat_chk(OUT, WIDE, 99); // reads 401:5 200:5 writes 405:5
    __strncat_chk(OUT, HELLO, 5, 99); // reads 401:9 3:5 writes 409:6
#endif
    return 0;
}
