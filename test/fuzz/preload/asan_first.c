/*
 * Starts a preloaded AddressSanitizer before any other library's constructor. Left to the first
 * malloc, it starts inside p11-kit's call to bindtextdomain, and the server hangs on libc's lock.
 */
extern void __asan_init(void);

__attribute__((constructor)) static void
start_sanitizer(void)
{
    __asan_init();
}
