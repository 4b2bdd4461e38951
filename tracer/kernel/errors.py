"""Linux's error numbers, which need not be the host's, and the ways in which a call is cut short."""

EPERM, ENOENT, ESRCH, EINTR, ENXIO, EBADF, ECHILD, EAGAIN, ENOMEM, EACCES = 1, 2, 3, 4, 6, 9, 10, 11, 12, 13
EFAULT, EBUSY, EEXIST, EXDEV, ENODEV, ENOTDIR, EISDIR, EINVAL, EMFILE, ENOTTY = 14, 16, 17, 18, 19, 20, 21, 22, 24, 25
EFBIG, ENOSPC, ESPIPE, EPIPE, ERANGE, ENAMETOOLONG, ENOSYS, ENOTEMPTY, ELOOP = 27, 28, 29, 32, 34, 36, 38, 39, 40
EDEADLK, ENODATA, EOVERFLOW, ENOTSOCK, EOPNOTSUPP, ETIMEDOUT = 35, 61, 75, 88, 95, 110
ERESTARTSYS = 512  # EINTR, unless the handler has SA_RESTART
ERESTARTNOINTR = 513  # the call is made again after the handler


class Refused(Exception):
    """Linux would fail the call."""

    def __init__(self, errno: int) -> None:
        self.errno = errno


class Unsupported(Exception):
    """Linux would carry out the call, and we cannot. The message completes "it needs ...", then says what to do."""


class Blocked(Exception):
    """The call would never return."""


class OutputLimit(Exception):
    """The call would write more than the run may."""
