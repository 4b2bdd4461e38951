"""The C library's allocator, by the names of its functions."""

# The size is the first argument, the product of the first two, and then twice the second.
ALLOCATES, ALLOCATES_ARRAY, ALLOCATES_ALIGNED, REALLOCATES, FREES = range(1, 6)
ALLOCATORS = {
    "malloc": ALLOCATES,
    "calloc": ALLOCATES_ARRAY,
    "aligned_alloc": ALLOCATES_ALIGNED,
    "memalign": ALLOCATES_ALIGNED,
    "realloc": REALLOCATES,
    "free": FREES,
}
