"""Declarations of the C library's common functions, which seldom come with debug information."""

import re

_DECLARATIONS = """
void *malloc(size_t size); void *calloc(size_t nmemb, size_t size); void *realloc(void *ptr, size_t size);
void *aligned_alloc(size_t alignment, size_t size); int posix_memalign(void **memptr, size_t alignment, size_t size);
void free(void *ptr); void exit(int status); char *getenv(const char *name); int rand(void); void srand(unsigned seed);
int abs(int j); long labs(long j); int atoi(const char *nptr); long atol(const char *nptr);
double atof(const char *nptr); double strtod(const char *nptr, char **endptr);
long strtol(const char *nptr, char **endptr, int base);
unsigned long strtoul(const char *nptr, char **endptr, int base);
long long strtoll(const char *nptr, char **endptr, int base);
void qsort(void *base, size_t nmemb, size_t size, int (*compar)(const void *, const void *));
void *bsearch(const void *key, const void *base, size_t nmemb, size_t size, int (*compar)(const void *, const void *));
void *memcpy(void *dest, const void *src, size_t n); void *memmove(void *dest, const void *src, size_t n);
void *memset(void *s, int c, size_t n); int memcmp(const void *s1, const void *s2, size_t n);
void *memchr(const void *s, int c, size_t n); size_t strlen(const char *s);
size_t strnlen(const char *s, size_t maxlen);
char *strcpy(char *dest, const char *src); char *strncpy(char *dest, const char *src, size_t n);
char *strcat(char *dest, const char *src); char *strncat(char *dest, const char *src, size_t n);
int strcmp(const char *s1, const char *s2); int strncmp(const char *s1, const char *s2, size_t n);
int strcasecmp(const char *s1, const char *s2); char *strchr(const char *s, int c); char *strrchr(const char *s, int c);
char *strstr(const char *haystack, const char *needle); char *strtok(char *str, const char *delim);
size_t strspn(const char *s, const char *accept); size_t strcspn(const char *s, const char *reject);
char *strdup(const char *s); char *strndup(const char *s, size_t n); char *strerror(int errnum);
int toupper(int c); int tolower(int c); int isalpha(int c); int isdigit(int c); int isspace(int c);
FILE *fopen(const char *pathname, const char *mode); FILE *fdopen(int fd, const char *mode); int fclose(FILE *stream);
size_t fread(void *ptr, size_t size, size_t nmemb, FILE *stream);
size_t fwrite(const void *ptr, size_t size, size_t nmemb, FILE *stream);
char *fgets(char *s, int size, FILE *stream); int fputs(const char *s, FILE *stream); int puts(const char *s);
int fgetc(FILE *stream); int getc(FILE *stream); int getchar(void); int ungetc(int c, FILE *stream);
int fputc(int c, FILE *stream); int putc(int c, FILE *stream); int putchar(int c); int fflush(FILE *stream);
ssize_t getline(char **lineptr, size_t *n, FILE *stream); int feof(FILE *stream); int ferror(FILE *stream);
int fseek(FILE *stream, long offset, int whence); long ftell(FILE *stream); void perror(const char *s);
int printf(const char *format, ...); int fprintf(FILE *stream, const char *format, ...);
int sprintf(char *str, const char *format, ...); int snprintf(char *str, size_t size, const char *format, ...);
int scanf(const char *format, ...); int fscanf(FILE *stream, const char *format, ...);
int sscanf(const char *str, const char *format, ...);
int remove(const char *pathname); int rename(const char *oldpath, const char *newpath);
int open(const char *pathname, int flags, ...); int close(int fd); int unlink(const char *pathname);
ssize_t read(int fd, void *buf, size_t count); ssize_t write(int fd, const void *buf, size_t count);
off_t lseek(int fd, off_t offset, int whence); int access(const char *pathname, int mode); int fsync(int fd);
int dup(int oldfd); int dup2(int oldfd, int newfd); int pipe(int *pipefd); char *getcwd(char *buf, size_t size);
void *mmap(void *addr, size_t length, int prot, int flags, int fd, off_t offset); int munmap(void *addr, size_t length);
time_t time(time_t *tloc); unsigned sleep(unsigned seconds); int usleep(unsigned usec);
double sqrt(double x); double exp(double x); double log(double x); double log10(double x); double sin(double x);
double cos(double x); double tan(double x); double asin(double x); double acos(double x); double atan(double x);
double floor(double x); double ceil(double x); double round(double x); double fabs(double x);
double pow(double x, double y); double fmod(double x, double y); double atan2(double y, double x);
float sqrtf(float x); float expf(float x); float logf(float x); float sinf(float x); float cosf(float x);
float powf(float x, float y);
"""
# glibc calls the versions of a function for each processor `__strlen_sse2` and so on.
PROCESSOR_VERSION = r"_(?:sse|ssse|avx|evex|erms|ia32|i[56]86|generic|asimd|nomte|neon|vfp|arm)\w*"
STANDARD_VERSION = re.compile(r"^__isoc\d\d_")  # glibc's headers turn `sscanf` into `__isoc99_sscanf`


def libc_declaration(name: str) -> str | None:
    named = re.escape(STANDARD_VERSION.sub("", name))
    found = re.search(rf"[^;(]*[ *]{named}\([^;]*", _DECLARATIONS)
    return found[0].strip() if found else None
