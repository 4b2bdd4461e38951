/* An account on the heap is read under its lock and written under its lock, but not in one go.
 *
 * pattern: RWW
 * location: heap@heap_account.c:{allocation}+0x8
 * failure: assert
 * mended by: mutex
 */
#include <assert.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

struct account {
    long long number, balance;
    pthread_mutex_t lock;
};

static void change(struct account *account, int amount) {
    pthread_mutex_lock(&account->lock);
    long long balance = account->balance; /* 1: read */
#ifndef MENDED
    pthread_mutex_unlock(&account->lock);
#endif
    balance += amount;
#ifndef MENDED
    pthread_mutex_lock(&account->lock);
#endif
    account->balance = balance; /* 2: write, 3: write */
    pthread_mutex_unlock(&account->lock);
}

static void *deposit(void *account) {
    change(account, 50);
    return NULL;
}

static void *withdraw(void *account) {
    change(account, -20);
    return NULL;
}

int main(void) {
    struct account *account = malloc(sizeof *account); /* allocation */
    account->number = 1;
    account->balance = 100;
    pthread_mutex_init(&account->lock, NULL);
    pthread_t first, second;
    pthread_create(&first, NULL, deposit, account);
    pthread_create(&second, NULL, withdraw, account);
    pthread_join(first, NULL);
    pthread_join(second, NULL);
    assert(account->balance == 130);
    free(account);
    puts("balanced");
    return 0;
}
