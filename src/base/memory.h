/* A hint to the C library's allocator. */
#ifndef DLQ_BASE_MEMORY_H
#define DLQ_BASE_MEMORY_H

/*
 * glibc hands each batch's memory back to the kernel, and faults it in again for the next, until
 * it has once seen a larger block freed: see M_MMAP_THRESHOLD in mallopt(3).
 */
static inline void
memory_expect_batches(void)
{
    static bool told;

    if (!told)
        pfree(palloc((Size) 2 * 1024 * 1024));
    told = true;
}

#endif
