/* An owner's function, looked up and ready to call. Private to call/. */
#ifndef DLQ_CALL_CALLEE_H
#define DLQ_CALL_CALLEE_H

#include "fmgr.h"

#include "base/outcome.h"

typedef struct Callee
{
    const Target *target;
    uint64 as_of; /* how many catalog changes had been seen */
    Oid user;
    FmgrInfo function;
    Oid argument_type;
    Oid result_type;
    bool is_volatile;
    FmgrInfo to_json;
    const char *version;
} Callee;

/* Checked against the current user's rights, and kept until the transaction ends. */
extern Callee *callee_find(const Target *target);
extern Callee *callee_last_found(const Target *target); /* NULL if it could not be */

/* A short hash of the function's source. */
extern const char *callee_version(Callee *callee);

extern Jsonb *callee_call(Callee *callee, Datum argument);

/* Call a set-returning function, and give its first rows as an array. */
extern Jsonb *callee_collect(Callee *callee, Datum argument);

#endif
