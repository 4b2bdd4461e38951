"""System calls in four classes: they read or write the status or the content of something outside the program.

A writing call puts nothing in the program's memory. One that can both change and report counts as reading.
"""

from enum import StrEnum


class CallClass(StrEnum):
    READS_STATUS = "reads status"
    WRITES_STATUS = "writes status"
    READS_CONTENT = "reads content"
    WRITES_CONTENT = "writes content"


_NAMES = {
    CallClass.READS_STATUS: """
        access faccessat faccessat2 fstat fstat64 fstatat64 fstatfs fstatfs64 getcwd lstat lstat64 newfstatat stat
        stat64 statfs statfs64 statx fgetxattr flistxattr getxattr lgetxattr listxattr llistxattr
        _llseek lseek fcntl fcntl64 ioctl umask _newselect poll ppoll ppoll_time64 pselect6 pselect6_time64 select
        getpeername getsockname getsockopt
        clock_getres clock_getres_time64 clock_gettime clock_gettime64 getrusage gettimeofday time times
        alarm getitimer setitimer timer_getoverrun timer_gettime timer_gettime64 timer_settime timer_settime64
        rt_sigaction rt_sigpending rt_sigprocmask sigaction sigaltstack signal
        getcpu getegid getegid32 geteuid geteuid32 getgid getgid32 getgroups getgroups32 getpgid getpgrp getpid getppid
        getpriority getresgid getresgid32 getresuid getresuid32 getsid gettid getuid getuid32 personality prctl
        setfsgid setfsgid32 setfsuid setfsuid32 getrlimit prlimit64 ugetrlimit riscv_hwprobe sysinfo uname
        sched_get_priority_max sched_get_priority_min sched_getaffinity sched_getparam sched_getscheduler
        get_robust_list wait4 waitid waitpid
        SYS_CLOCK SYS_ELAPSED SYS_ERRNO SYS_FLEN SYS_GET_CMDLINE SYS_HEAPINFO SYS_ISERROR SYS_ISTTY SYS_TICKFREQ
        SYS_TIME SYS_TMPNAM
    """,
    CallClass.WRITES_STATUS: """
        chmod chown chown32 fchmod fchmodat fchown fchown32 fchownat lchown lchown32 utime utimensat utimensat_time64
        utimes fremovexattr fsetxattr lremovexattr lsetxattr removexattr setxattr flock chdir fchdir
        link linkat mkdir mkdirat rename renameat renameat2 rmdir symlink symlinkat unlink unlinkat
        setsockopt setrlimit sched_setaffinity setgid setgid32 setpgid setregid setregid32 setresgid setresgid32
        setresuid setresuid32 setreuid setreuid32 setsid setuid setuid32
        SYS_REMOVE SYS_RENAME SYS_SEEK
    """,
    CallClass.READS_CONTENT: """
        read readv pread64 preadv sendfile sendfile64 getdents getdents64 readlink readlinkat getrandom
        recv recvfrom recvmmsg recvmsg
        SYS_READ SYS_READC
    """,
    CallClass.WRITES_CONTENT: """
        write writev pwrite64 pwritev fallocate ftruncate ftruncate64 truncate truncate64
        send sendmmsg sendmsg sendto
        SYS_WRITE SYS_WRITE0 SYS_WRITEC
    """,
    # Descriptors, caches, the memory map, threads, waiting and signals. Listed so that no new call is overlooked.
    None: """
        close close_range creat dup dup2 dup3 memfd_create open openat pipe pipe2
        accept accept4 bind connect listen shutdown socket socketcall
        arm_fadvise64_64 fadvise64 fadvise64_64 fdatasync fsync readahead sync sync_file_range sync_file_range2
        brk madvise mincore mlock mlock2 mlockall mmap mmap2 mprotect mremap msync munlock munlockall munmap
        cacheflush riscv_flush_icache
        arch_prctl clone execve exit exit_group get_tls set_robust_list set_thread_area set_tid_address set_tls
        clock_nanosleep clock_nanosleep_time64 futex futex_time64 nanosleep pause sched_yield timer_create timer_delete
        illegal kill rt_sigqueueinfo rt_sigreturn rt_sigsuspend rt_sigtimedwait rt_sigtimedwait_time64 sigreturn tgkill
        rt_tgsigqueueinfo tkill
        SYS_CLOSE SYS_EXIT SYS_EXIT_EXTENDED SYS_OPEN SYS_SYSTEM
    """,
}
CLASSES = {name: call_class for call_class, names in _NAMES.items() for name in names.split()}


def class_of(name: str) -> CallClass | None:
    """By the name of a `KernelEvent`."""
    return CLASSES.get(name)


def is_signal(name: str) -> bool:
    return name.startswith("SIG")
