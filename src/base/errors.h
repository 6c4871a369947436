/* Error classes, dlq's own SQLSTATEs, and the stated limits. */
#ifndef DLQ_BASE_ERRORS_H
#define DLQ_BASE_ERRORS_H

#define ERRCODE_DLQ_CONFLICT MAKE_SQLSTATE('D', 'Q', '4', '0', '9')
#define ERRCODE_DLQ_LEASE_LOST MAKE_SQLSTATE('D', 'Q', '4', '1', '0')
#define ERRCODE_DLQ_RAISED MAKE_SQLSTATE('D', 'Q', '0', '0', '1')
#define ERRCODE_DLQ_NOT_IN_DRY_RUN MAKE_SQLSTATE('D', 'Q', '0', '0', '2')

/* Past these, a call is refused with 54000. */
#define MAX_PAYLOAD_BYTES ((Size) 16 * 1024 * 1024)
#define MAX_HEADERS_BYTES ((Size) 64 * 1024)
#define MAX_KEY_BYTES 1024
#define MAX_NAME_BYTES 128
#define MAX_STEPS 64
#define MAX_REPLAY_JOBS 1000000

/* Past these, text is cut. */
#define MAX_ERROR_BYTES 2048
#define MAX_REPLY_BYTES ((Size) 64 * 1024)

typedef enum ErrorClass
{
    CLASS_NONE,
    CLASS_TRANSPORT,
    CLASS_TIMEOUT,
    CLASS_CONTENTION,
    CLASS_QUOTA,
    CLASS_DOWNSTREAM,
    CLASS_CRASH,
    CLASS_AUTHENTICATION,
    CLASS_AUTHORIZATION,
    CLASS_FORMAT,
    CLASS_SCHEMA,
    CLASS_REFERENCE,
    CLASS_PRECONDITION,
    CLASS_CONFLICT,
    CLASS_BUG
} ErrorClass;

/* For ereport. The server would log the caller's statement, and with it any payload that it has. */
#define errhidecaller() (errhidestmt(true), errhidecontext(true))

/* Raise an error with its SQLSTATE and a hint that says what to type next. */
#define refuse(sqlstate, hint, ...)                                                                \
    ereport(ERROR, errcode(sqlstate), errmsg(__VA_ARGS__), errhint("%s", hint), errhidecaller())

#endif
