/* Each part prints the same under every schedule, so Linux's output is the right one. */
#define _GNU_SOURCE
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define WORKERS 3

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER, other_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static pthread_rwlock_t shared_lock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_barrier_t barrier;
static sem_t posted;
static long total;
static atomic_int ticks;
static double sums[WORKERS];
static __thread long own = 5, handled;
static int ends[2];

static pthread_t start(void *(*work)(void *), long argument) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, work, (void *)argument)) abort();
    return thread;
}

static long finish(pthread_t thread) {
    void *result;
    pthread_join(thread, &result);
    return (long)result;
}

static struct timespec in_milliseconds(long count) {
    struct timespec at;
    clock_gettime(CLOCK_REALTIME, &at);
    at.tv_nsec += count * 1000000;
    at.tv_sec += at.tv_nsec / 1000000000;
    at.tv_nsec %= 1000000000;
    return at;
}

static void *count(void *argument) {
    long n = (long)argument;
    long double sum = n;
    char *block = malloc(300), copy[300];
    pthread_barrier_wait(&barrier);
    for (int i = 1; i <= 20; i++) {
        pthread_mutex_lock(&lock);
        total += n + i;
        pthread_mutex_unlock(&lock);
        atomic_fetch_add(&ticks, 1);
        own += n;
        sum = sum / 2 + i * 0.25;
    }
    memset(block, n + 1, 300);
    memcpy(copy, block, 300);
    sums[n] = sum + copy[299];
    free(block);
    return (void *)own;
}

static void counting(void) {
    pthread_t threads[WORKERS];
    pthread_barrier_init(&barrier, NULL, WORKERS);
    for (int n = 0; n < WORKERS; n++) threads[n] = start(count, n);
    for (int n = 0; n < WORKERS; n++) {
        long result = finish(threads[n]);
        printf("%ld %a\n", result, sums[n]);
    }
    printf("total %ld, ticks %d, own %ld\n", total, ticks, own);
}

static void *announce(void *delay) {
    usleep((long)delay);
    pthread_mutex_lock(&lock);
    total = total * 10 + (long)delay / 30000;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
    return NULL;
}

static void timing(void) {
    struct timespec soon = in_milliseconds(2), late = in_milliseconds(5000);
    total = 0;
    pthread_mutex_lock(&lock);
    pthread_t second = start(announce, 60000), first = start(announce, 30000);
    printf("times out: %d\n", pthread_cond_timedwait(&changed, &lock, &soon) == ETIMEDOUT);
    while (total < 10)
        if (pthread_cond_timedwait(&changed, &lock, &late)) abort();
    pthread_mutex_unlock(&lock);
    printf("sleepers %ld\n", total + finish(first) + finish(second));
}

static void *wake_up(void *unused) {
    usleep(20);
    ticks = 1;
    while (ticks == 1) sched_yield();
    return (void *)(long)(syscall(SYS_gettid) != getpid());
}

static void spinning(void) {
    ticks = 0;
    pthread_t thread = start(wake_up, 0);
    while (!ticks) continue;
    ticks = 2;
    printf("has its own id: %ld\n", finish(thread));
}

static void *drain(void *unused) {
    static char buffer[30000];
    struct pollfd readable = {ends[0], POLLIN};
    long got, sum = poll(&readable, 1, -1);
    while ((got = read(ends[0], buffer, sizeof buffer)) > 0) sum += got + (memchr(buffer, 7, got) != NULL);
    return (void *)sum;
}

static void piping(void) {
    static char bytes[150000];
    bytes[sizeof bytes - 1] = 7;
    if (pipe(ends)) abort();
    pthread_t thread = start(drain, 0);
    printf("wrote %ld\n", (long)write(ends[1], bytes, sizeof bytes));
    close(ends[1]);
    printf("read %ld\n", finish(thread));
}

static void handle(int signal) { handled = signal; }

static void *take_signals(void *unused) {
    sigset_t set;
    int signal;
    while (!*(volatile long *)&handled) continue;
    sigemptyset(&set);
    sigaddset(&set, SIGUSR2);
    sigwait(&set, &signal);
    return (void *)(handled * 100 + signal);
}

static void *take_value(void *unused) {
    sigset_t set;
    siginfo_t info;
    sigemptyset(&set);
    sigaddset(&set, SIGUSR2);
    sigwaitinfo(&set, &info);
    return (void *)(long)info.si_int;
}

static void *wait_for_ever(void *unused) {
    sem_wait(&posted);
    return NULL;
}

static void signalling(void) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGUSR2);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    signal(SIGUSR1, handle);
    pthread_t thread = start(take_signals, 0);
    pthread_kill(thread, SIGUSR1);
    kill(getpid(), SIGUSR2);
    long taken = finish(thread);
    printf("signals %ld %ld\n", taken, handled);
    thread = start(take_value, 0);
    clockid_t clock;
    struct timespec used;
    printf("its clock: %d\n", pthread_getcpuclockid(thread, &clock) || clock_gettime(clock, &used));
    syscall(SYS_rt_tgsigqueueinfo, getpid(), ~(clock >> 3), SIGUSR2, &(siginfo_t){.si_code = SI_QUEUE, .si_int = 42});
    printf("queued %ld\n", finish(thread));
    sem_init(&posted, 0, 0);
    thread = start(wait_for_ever, 0);
    usleep(100);
    pthread_cancel(thread);
    printf("cancelled: %d\n", (void *)finish(thread) == PTHREAD_CANCELED);
}

static void *abandon(void *unused) {
    pthread_mutex_lock(&lock);
    sem_post(&posted);
    usleep(100);
    return NULL;
}

static void special_locks(void) {
    for (int protocol = PTHREAD_PRIO_NONE; protocol <= PTHREAD_PRIO_INHERIT; protocol++) {
        pthread_mutexattr_t kind;
        pthread_mutexattr_init(&kind);
        pthread_mutexattr_setprotocol(&kind, protocol);
        pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
        pthread_mutex_init(&lock, &kind);
        sem_init(&posted, 0, 0);
        pthread_t thread = start(abandon, 0);
        sem_wait(&posted);
        printf("owner died: %d\n", pthread_mutex_lock(&lock) == EOWNERDEAD);
        pthread_mutex_consistent(&lock);
        pthread_mutex_unlock(&lock);
        finish(thread);
    }
    counting();
}

static void *outlive(void *first) {
    finish((pthread_t)first);
    puts("the first thread has ended");
    return NULL;
}

static void *lock_both(void *unused) {
    pthread_mutex_lock(&other_lock);
    pthread_barrier_wait(&barrier);
    pthread_mutex_lock(&lock);
    return NULL;
}

static void *write_then_lock(void *unused) {
    pthread_mutex_lock(&lock);
    pthread_barrier_wait(&barrier);
    pthread_rwlock_rdlock(&shared_lock);
    return NULL;
}

static void deadlock(void) {
    pthread_barrier_init(&barrier, NULL, 3);
    pthread_rwlock_wrlock(&shared_lock);
    pthread_t thread = start(lock_both, 0);
    start(write_then_lock, 0);
    pthread_barrier_wait(&barrier);
    finish(thread);
}

static void crowd(void) {
    pthread_attr_t small;
    pthread_t thread;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 1 << 16);
    sem_init(&posted, 0, 0);
    while (!pthread_create(&thread, &small, wait_for_ever, NULL)) continue;
}

int main(int argc, char **argv) {
    for (int n = 1; n < argc; n++) {
        if (!strcmp(argv[n], "counting")) counting();
        if (!strcmp(argv[n], "timing")) timing();
        if (!strcmp(argv[n], "spinning")) spinning();
        if (!strcmp(argv[n], "piping")) piping();
        if (!strcmp(argv[n], "signalling")) signalling();
        if (!strcmp(argv[n], "special")) special_locks();
        if (!strcmp(argv[n], "deadlock")) deadlock();
        if (!strcmp(argv[n], "crowd")) crowd();
        if (!strcmp(argv[n], "outliving")) {
            start(outlive, (long)pthread_self());
            pthread_exit(NULL);
        }
    }
}
