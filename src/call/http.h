/*
 * HTTP calls, many at a time. A call is prepared in the transaction that records its intent,
 * started after that has committed, and read in the transaction that settles it.
 */
#ifndef DLQ_CALL_HTTP_H
#define DLQ_CALL_HTTP_H

#include "base/outcome.h"

#define HTTP_MAX_CALLS 1024

typedef struct HttpCall HttpCall;

/* From _PG_init: dlq.allowed_networks and dlq.ca_file. */
extern void http_define_settings(void);

/* Refuses a step whose URLs, method, headers, bodies or jsonpaths could never work. */
extern void http_check_step(const Step *step);

/* The normalised scheme://host:port. Refuses a URL that does not start with one. */
extern char *http_origin(const char *url_template);

/*
 * Inside a transaction. Renders the request into the call's own memory and sends nothing. If it
 * cannot be built, fills failure and returns NULL: bad data never raises. tag is the caller's.
 */
extern HttpCall *http_prepare(const Intent *intent, void *tag, Failure *failure);

/* Outside any transaction. The step's timeout runs from here; http_wait does the sending. */
extern void http_start(HttpCall *call);

/* Instead of http_start: ends the call unsent, as a timeout. */
extern void http_skip(HttpCall *call);

/*
 * Outside any transaction. Drives the transfers until a call has ended, MyLatch is set or
 * timeout_ms has passed: 0 polls, and -1 has no end. It does not reset the latch, and exits on
 * postmaster death. With no call ever prepared, it leaves libcurl alone.
 */
extern void http_wait(long timeout_ms);

extern HttpCall *http_next_ended(void); /* pops one, or gives NULL */
extern void *http_tag(const HttpCall *call);

/*
 * Inside a transaction, as often as needed. Allocates in the current context; no reply makes it
 * raise. For a probe, the result is the array of records, and failed means "no answer".
 */
extern void http_outcome(HttpCall *call, Outcome *outcome);

extern void http_free(HttpCall *call); /* at any stage */

/* The request bytes that all calls hold. */
extern Size http_bytes_held(void);

/* How many calls may be in flight: HTTP_MAX_CALLS, or fewer under a low hard descriptor limit. */
extern int http_capacity(void);

/* Inside a transaction: one whole call. Blocks, but can be interrupted. */
extern void http_call(const Intent *intent, Outcome *outcome);

#endif
