"""The C library's functions whose meaning the diagnosis knows, and whose innards it leaves out."""

from enum import Enum, auto

from propagate.allocators import ALLOCATORS


class Role(Enum):
    LOCKS = auto()  # or tries to
    UNLOCKS = auto()
    WAITS = auto()
    SIGNALS = auto()
    TAKES = auto()  # from a semaphore
    POSTS = auto()
    MEETS = auto()  # at a barrier
    COUNTS = auto()  # sets up a semaphore
    CREATES = auto()
    JOINS = auto()
    MANAGES_HEAP = auto()
    GIVES_UP = auto()


_NAMES = {
    Role.LOCKS: """
        pthread_mutex_lock pthread_mutex_trylock pthread_mutex_timedlock pthread_mutex_clocklock pthread_spin_lock
        pthread_spin_trylock pthread_rwlock_rdlock pthread_rwlock_wrlock pthread_rwlock_tryrdlock
        pthread_rwlock_trywrlock pthread_rwlock_timedrdlock pthread_rwlock_timedwrlock pthread_rwlock_clockrdlock
        pthread_rwlock_clockwrlock mtx_lock mtx_trylock mtx_timedlock flockfile
    """,
    Role.UNLOCKS: "pthread_mutex_unlock pthread_spin_unlock pthread_rwlock_unlock mtx_unlock funlockfile",
    Role.WAITS: "pthread_cond_wait pthread_cond_timedwait pthread_cond_clockwait cnd_wait cnd_timedwait",
    Role.SIGNALS: "pthread_cond_signal pthread_cond_broadcast cnd_signal cnd_broadcast",
    Role.TAKES: "sem_wait sem_trywait sem_timedwait sem_clockwait",
    Role.POSTS: "sem_post",
    Role.MEETS: "pthread_barrier_wait",
    Role.COUNTS: "sem_init",
    Role.CREATES: "pthread_create thrd_create",
    Role.JOINS: "pthread_join thrd_join",
    Role.MANAGES_HEAP: " ".join(ALLOCATORS),
    Role.GIVES_UP: "abort __assert_fail __stack_chk_fail",
}
ROLES = {name: role for role, names in _NAMES.items() for name in names.split()}
SYNCHRONISING = (Role.LOCKS, Role.UNLOCKS, Role.WAITS, Role.SIGNALS, Role.TAKES, Role.POSTS, Role.MEETS)
