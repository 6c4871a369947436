/* The statements that a replay's results and refusals tell people to type next. */
#ifndef DLQ_API_REPLAY_NEXT_H
#define DLQ_API_REPLAY_NEXT_H

#include "fmgr.h"

#include "store/replays.h"

/* One of dlq's functions, with its schema if the caller's search_path lacks it. */
extern const char *next_function(FunctionCallInfo fcinfo, const char *name);

/* A list of char * as a text[], and as a literal for one. */
extern Datum next_array(List *names);
extern char *next_array_literal(List *names);

extern char *next_approval(FunctionCallInfo fcinfo, const Replay *replay);

/* What to type in the replay's present state. */
extern char *next_statement(FunctionCallInfo fcinfo, const Replay *replay);

#endif
