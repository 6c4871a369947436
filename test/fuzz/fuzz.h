/* libFuzzer targets. They need the server's functions, so they run inside a single-user backend. */
#ifndef DLQ_TEST_FUZZ_H
#define DLQ_TEST_FUZZ_H

/* A broken property ends the run, and libFuzzer keeps the input. */
#define require(condition) ((condition) ? (void) 0 : fuzz_fail(#condition, __FILE__, __LINE__))

extern void fuzz_fail(const char *condition, const char *file, int line) __attribute__((noreturn));

/* Cuts the input at the next | and returns what came before, in memory of exactly that size. */
extern char *fuzz_part(const char **input);

/* Each gets valid UTF-8. Only errors of class 22 and 54 may leave those that refuse input. */
extern void fuzz_cron(const char *input);
extern void fuzz_lease(const char *input);
extern void fuzz_mask(const char *input);
extern void fuzz_template(const char *input);

#endif
