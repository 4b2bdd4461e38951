/* Failures that are harder to explain than those in `races`. The first argument picks one. */
#include <assert.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef void *Work(void *);

pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
pthread_cond_t filled = PTHREAD_COND_INITIALIZER;
atomic_flag busy;
volatile int pending = 2, items, scale = 1, tickets = 1, rounds;
volatile long counter, sink;
long *volatile block;
char message[32] = "7";

static void both(Work *one, Work *other) {
    pthread_t first, second;
    pthread_create(&first, NULL, one, NULL);
    pthread_create(&second, NULL, other, NULL);
    pthread_join(first, NULL);
    pthread_join(second, NULL);
}

static void *use(void *unused) {
    long first = block[0]; /* used */
    assert(first == 5);
    return NULL;
}

static void *discard(void *unused) {
    free(block); /* freed */
    return NULL;
}

static void *release(void *unused) {
    long *mine = block; /* seen */
    block = NULL; /* withdrawn */
    if (mine)
        assert(mine[0] == 5);
    free(mine);
    return NULL;
}

static void *claim(void *unused) {
    if (items == 0) /* unclaimed */
        counter = 1;
    return NULL;
}

static void *stock(void *unused) {
    items = 1; /* stocked */
    return NULL;
}

static void *consume(void *unused) {
    pthread_mutex_lock(&lock);
    if (items == 0) /* tested */
        pthread_cond_wait(&filled, &lock);
    int left = items - 1; /* taken */
    assert(left >= 0);
    items = left; /* left */
    pthread_mutex_unlock(&lock);
    return NULL;
}

static void *produce(void *unused) {
    for (int i = 0; i < 2; i++) {
        pthread_mutex_lock(&lock);
        items++;
        pthread_cond_broadcast(&filled);
        pthread_mutex_unlock(&lock);
    }
    return NULL;
}

static void *consume_twice(void *unused) {
    both(consume, consume);
    return NULL;
}

static void *report(void *unused) {
    int before = pending; /* pending read */
    pending = before - 1; /* pending written */
    while (pending)
        ;
    return NULL;
}

static void *count(void *unused) {
    for (int i = 0; i < rounds; i++) {
        long before = counter; /* counter read */
        counter = before + 1; /* counter written */
    }
    return NULL;
}

static void *weigh(void *unused) {
    int factor = scale; /* Either value will do, but it does reach the failure. */
    if (block) /* checked */
        sink = block[factor - scale + 1]; /* followed */
    return NULL;
}

static void *retire(void *unused) {
    scale = 2;
    block = NULL; /* cleared */
    return NULL;
}

static int change_tickets(int by) {
    while (atomic_flag_test_and_set(&busy))
        ;
    int left = tickets + by; /* tickets read */
    if (by)
        tickets = left; /* tickets written */
    atomic_flag_clear(&busy);
    return left;
}

static void *buy(void *unused) {
    if (change_tickets(0) > 0)
        assert(change_tickets(-1) >= 0);
    return NULL;
}

static void *print(void *unused) {
    snprintf(message, sizeof message, "%d", rounds); /* printed */
    return NULL;
}

static void *parse(void *unused) {
    assert(atoi(message) == 7); /* parsed */
    return NULL;
}

static void *look_up(void *text) {
    int index = atoi(text); /* converted */
    long *slot = block + 100000000L * index; /* scaled */
    sink = *slot; /* looked up */
    return NULL;
}

static void *count_and_look_up(void *unused) {
    count(NULL);
    return look_up(message);
}

static void *mark(void *number) {
    block[*(int *)number] = 1; /* number read */
    return NULL;
}

static void *take_jobs(void *unused) {
    static atomic_int taken;
    while (taken++ < 2) {
        long before = sink; /* job read */
        sink = before + 1; /* job written */
    }
    return NULL;
}

static void add(long amount) {
    long before = counter; /* sum read */
    counter = before + amount; /* sum written */
}

static void *add_nothing(void *done) {
    add(0);
    *(atomic_int *)done = 1;
    return NULL;
}

pthread_mutex_t outer = PTHREAD_MUTEX_INITIALIZER;

static void *wake_and_lock(void *unused) {
    pthread_mutex_lock(&lock);
    items = 1;
    pthread_cond_signal(&filled);
    pthread_mutex_lock(&outer); /* locked inside */
    pthread_mutex_unlock(&outer);
    pthread_mutex_unlock(&lock);
    return NULL;
}

static void *join_later(void *thread) {
    usleep(1000);
    pthread_join(*(pthread_t *)thread, NULL);
    return NULL;
}

static void *count_ticket(void *unused) {
    tickets++;
    return NULL;
}

atomic_int references = 2, is_set_up;
sem_t gates[2];
int buckets;

static void *drop_reference(void *unused) {
    int seen = references; /* loaded atomically */
    references = seen - 1; /* stored atomically */
    return NULL;
}

static void *set_up_once(void *unused) {
    if (!is_set_up) {
        pthread_mutex_lock(&lock);
        if (!is_set_up) {
            is_set_up = 1;
            buckets = 16; /* set up late */
        }
        pthread_mutex_unlock(&lock);
    }
    assert(buckets); /* used early */
    return NULL;
}

static void *pass_gates(void *first) {
    sem_wait(&gates[(long)first]);
    sem_wait(&gates[!first]); /* second gate */
    sem_post(&gates[0]);
    sem_post(&gates[1]);
    return NULL;
}

static void *post_later(void *unused) {
    pthread_mutex_lock(&lock); /* kept out */
    pthread_mutex_unlock(&lock);
    sem_post(&gates[0]);
    return NULL;
}

static void *wait_inside(void *unused) {
    pthread_mutex_lock(&lock);
    sem_wait(&gates[0]); /* waits inside */
    pthread_mutex_unlock(&lock);
    return NULL;
}

static void several(Work *work, long count) {
    pthread_t threads[3];
    for (long n = 0; n < count; n++) pthread_create(&threads[n], NULL, work, (void *)n);
    for (long n = 0; n < count; n++) pthread_join(threads[n], NULL);
}

int main(int argc, char **argv) {
    const char *part = argv[1];
    block = malloc(4 * sizeof *block); /* allocated */
    block[0] = 5;
    if (!strcmp(part, "freed"))
        both(use, discard);
    if (!strcmp(part, "stolen"))
        both(produce, consume_twice);
    if (!strcmp(part, "spinning"))
        both(report, report);
    if (!strcmp(part, "decoy"))
        both(weigh, retire);
    if (!strcmp(part, "spinlock"))
        both(buy, buy);
    if (!strcmp(part, "formatted"))
        both(parse, print);
    if (!strcmp(part, "counting")) {
        rounds = atoi(argv[2]);
        both(count, count);
        assert(counter == 2L * rounds);
    }
    if (!strcmp(part, "status")) {
        rounds = 1;
        both(count, count);
        return counter != 2;
    }
    if (!strcmp(part, "omitted")) {
        both(claim, stock);
        assert(counter == 1);
    }
    if (!strcmp(part, "strayed")) {
        pthread_t thread;
        int number = 0;
        pthread_create(&thread, NULL, mark, &number);
        usleep(1000);
        number = 1; /* number written */
        pthread_join(thread, NULL);
        assert(block[0] == 1);
    }
    if (!strcmp(part, "pool")) {
        pthread_t thread;
        pthread_create(&thread, NULL, take_jobs, NULL);
        take_jobs(NULL);
        pthread_join(thread, NULL);
        assert(sink == 2);
    }
    if (!strcmp(part, "unjoined")) {
        pthread_t thread;
        atomic_int done = 0;
        pthread_create(&thread, NULL, add_nothing, &done);
        usleep(1);
        add(1);
        while (!done) usleep(1);
        assert(counter == 1);
    }
    if (!strcmp(part, "twice"))
        both(release, release);
    if (!strcmp(part, "argument"))
        look_up(argv[2]);
    if (!strcmp(part, "input")) {
        int file = argc > 2 ? open(argv[2], O_RDONLY) : 0;
        if (read(file, message, sizeof message - 1) > 0) /* input read */
            look_up(message);
    }
    if (!strcmp(part, "always")) {
        rounds = 3;
        if (read(0, message, sizeof message - 1) > 0)
            both(count, count_and_look_up);
    }
    if (!strcmp(part, "reopened")) {
        dup2(open(argv[2], O_RDONLY), 0);
        if (read(0, message, sizeof message - 1) > 0) look_up(message);
    }
    if (!strcmp(part, "piped")) {
        int ends[2];
        close(open(argv[2], O_RDONLY));
        if (!pipe(ends) && write(ends[1], "9", 1) && read(ends[0], message, 1) > 0) look_up(message);
    }
    if (!strcmp(part, "woken")) {
        pthread_t thread;
        pthread_create(&thread, NULL, wake_and_lock, NULL);
        pthread_mutex_lock(&outer);
        pthread_mutex_lock(&lock);
        while (!items) pthread_cond_wait(&filled, &lock); /* locked again */
        pthread_mutex_unlock(&lock);
        pthread_mutex_unlock(&outer);
        pthread_join(thread, NULL);
    }
    if (!strcmp(part, "joins")) {
        static pthread_t ring[3];
        for (int n = 0; n < 3; n++) pthread_create(&ring[n], NULL, join_later, &ring[(n + 1) % 3]);
        pthread_exit(NULL);
    }
    if (!strcmp(part, "late file")) {
        both(count_ticket, count_ticket);
        assert(tickets == 3);
        assert(!access(argv[2], R_OK));
    }
    if (!strcmp(part, "atomic store")) {
        both(drop_reference, drop_reference);
        assert(!references);
    }
    if (!strcmp(part, "checked twice"))
        several(set_up_once, 3);
    if (!strcmp(part, "gates") && !sem_init(&gates[0], 0, 1) && !sem_init(&gates[1], 0, 1))
        several(pass_gates, 2);
    if (!strcmp(part, "starved") && !sem_init(&gates[0], 0, 0))
        both(post_later, wait_inside);
    if (!strcmp(part, "relock")) {
        pthread_mutex_lock(&lock);
        pthread_mutex_lock(&lock); /* relocked */
    }
    return 0;
}
