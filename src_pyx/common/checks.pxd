"""The guard that each kernel passes before it releases the GIL."""

cdef inline int require(bint holds, str claim) except -1:
    if not holds:
        raise ValueError(f"Inconsistent arrays reached a kernel: expected {claim}.")
    return 0
