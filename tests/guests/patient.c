/* Programs whose runs differ much in length, or that trust the clock within reason. The first argument picks one. */
#include <assert.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

typedef void *Work(void *);

atomic_int ticket, serving, ready;
atomic_flag busy;
sem_t done;
int fails;

static pthread_t start(Work *work) {
    pthread_t thread;
    pthread_create(&thread, NULL, work, NULL);
    return thread;
}

static void both(Work *one, Work *other) {
    pthread_t first = start(one), second = start(other);
    pthread_join(first, NULL);
    pthread_join(second, NULL);
}

static void *give_up(void *unused) { abort(); }

static void *watch(void *unused) {
    sleep(5);
    abort();
}

static void *beat(void *unused) {
    for (;;) sleep(2);
}

static void *post(void *unused) {
    sem_post(&done);
    return NULL;
}

static void *post_nothing(void *unused) { return NULL; }

static void *await_post(void *unused) {
    assert(!sem_timedwait(&done, &(struct timespec){time(NULL) + 4}));
    return NULL;
}

static struct timespec *in_a_second(struct timespec *time) {
    clock_gettime(CLOCK_REALTIME, time);
    time->tv_sec++;
    return time;
}

static void *await_post_briefly(void *unused) {
    assert(!sem_timedwait(&done, in_a_second(&(struct timespec){0})));
    return NULL;
}

static void *doze(void *unused) {
    usleep(700000);
    return NULL;
}

static void *doze_and_post(void *unused) { return post(doze(NULL)); }

static void *raise_for_all(void *unused) {
    kill(getpid(), SIGUSR1);
    return NULL;
}

static void *time_out_inside(void *unused) {
    while (atomic_flag_test_and_set(&busy)) continue;
    sem_timedwait(&done, in_a_second(&(struct timespec){0}));
    atomic_flag_clear(&busy);
    return NULL;
}

static void *open_if_first(void *path) {
    if (!atomic_flag_test_and_set(&busy)) assert(read(open(path, O_RDWR | O_CREAT, 0600), &(char){0}, 1));
    return NULL;
}

static void *pass_through(void *unused) {
    while (atomic_flag_test_and_set(&busy)) continue;
    atomic_flag_clear(&busy);
    return NULL;
}

static void *sleep_inside(void *unused) {
    while (atomic_flag_test_and_set(&busy)) continue;
    usleep(500000);
    atomic_flag_clear(&busy);
    return NULL;
}

static void *queue_up(void *unused) {
    for (int round = 0; round < 100; round++) {
        for (int mine = ticket++; serving != mine;) continue;
        serving++;
    }
    return NULL;
}

static void *work_if_ready(void *unused) {
    if (ready) {
        for (volatile int round = 0; round < 50000; round++) continue;
        assert(!fails);
    }
    return NULL;
}

static void *get_ready(void *unused) {
    ready = 1;
    return NULL;
}

int main(int argc, char **argv) {
    const char *part = argv[1];
    sem_init(&done, 0, 0);
    if (!strcmp(part, "watchdog")) {
        start(watch);
        both(post, post);
    }
    if (!strcmp(part, "alarm")) {
        alarm(4);
        start(beat);
        both(post, post);
    }
    if (!strcmp(part, "timeout")) {
        start(beat);
        both(await_post, post);
    }
    if (!strcmp(part, "short alarm")) {
        start(beat);
        alarm(1);
        both(post, post);
    }
    if (!strcmp(part, "short timeout")) {
        start(beat);
        both(await_post_briefly, post);
    }
    if (!strcmp(part, "slack")) {
        start(doze);
        both(await_post_briefly, doze_and_post);
    }
    if (!strcmp(part, "never posted")) {
        sem_init(&done, 0, 1);
        start(post_nothing);
        sem_wait(&done);
        sem_wait(&done);
    }
    if (!strcmp(part, "signal timeout")) {
        sigset_t awaited;
        sigemptyset(&awaited);
        sigaddset(&awaited, SIGUSR1);
        pthread_sigmask(SIG_BLOCK, &awaited, NULL);
        start(raise_for_all);
        assert(sigtimedwait(&awaited, NULL, &(struct timespec){2}) == SIGUSR1);
    }
    if (!strcmp(part, "waiting holder"))
        both(pass_through, time_out_inside);
    if (!strcmp(part, "files")) {
        pthread_t first, second;
        pthread_create(&first, NULL, open_if_first, argv[2]);
        pthread_create(&second, NULL, open_if_first, argv[3]);
        pthread_join(first, NULL);
        pthread_join(second, NULL);
    }
    if (!strcmp(part, "processor time")) {
        start(beat);
        clock_nanosleep(CLOCK_PROCESS_CPUTIME_ID, 0, &(struct timespec){0, 20000}, NULL);
    }
    if (!strcmp(part, "sleeping holder"))
        both(pass_through, sleep_inside);
    if (!strcmp(part, "tickets"))
        both(queue_up, queue_up);
    if (!strncmp(part, "long path", 9)) {
        fails = part[9];
        both(work_if_ready, get_ready);
    }
    if (!strcmp(part, "gives up"))
        both(give_up, post);
    return 0;
}
