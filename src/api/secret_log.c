/*
 * Keeps the value given to dlq_set_secret out of the log, errors and pg_stat_activity. A statement
 * that does not parse has no arguments to pick out, so any text with that name in it is withheld.
 */
#include "postgres.h"

#include "access/xact.h"
#include "parser/analyze.h"
#include "tcop/tcopprot.h"
#include "utils/backend_status.h"

#include "api/secret_log.h"
#include "policy/mask.h"

#define FUNCTION_NAME "dlq_set_secret"
#define WITHHELD "<statement withheld: it names " FUNCTION_NAME ">"

static emit_log_hook_type next_emit_log;
static post_parse_analyze_hook_type next_post_parse_analyze;

/* When the latest statement that is known to hold a secret began. */
static TimestampTz hidden_statement = DT_NOBEGIN;

/* Every statement of the cluster passes here, so it looks for the rarest letter first. */
static bool
names_function(const char *text)
{
    const int offset = 2; /* of the q */

    for (const char *c = text; c != NULL && (c = strpbrk(c, "qQ")) != NULL; c++)
        if (c - text >= offset &&
            pg_strncasecmp(c - offset, FUNCTION_NAME, strlen(FUNCTION_NAME)) == 0)
            return true;
    return false;
}

void
secret_log_hide_statement(void)
{
    /* A worker's statement time may stand still, and it has no client's text to hide. */
    if (debug_query_string == NULL)
        return;
    hidden_statement = GetCurrentStatementStartTimestamp();
    if (MyBEEntry != NULL && MyBEEntry->st_state == STATE_RUNNING)
        pgstat_report_activity(STATE_RUNNING, WITHHELD);
}

/* A client's text may have many statements, and is read once. */
static void
on_analyzed(ParseState *state, Query *query, JumbleState *jumble)
{
    static TimestampTz examined = DT_NOBEGIN;

    if (examined != GetCurrentStatementStartTimestamp())
    {
        examined = GetCurrentStatementStartTimestamp();
        if (names_function(debug_query_string))
            secret_log_hide_statement();
    }
    if (next_post_parse_analyze != NULL)
        next_post_parse_analyze(state, query, jumble);
}

static bool
may_hold_secret(const ErrorData *report)
{
    return hidden_statement == GetCurrentStatementStartTimestamp() ||
           names_function(debug_query_string) || names_function(report->context) ||
           names_function(report->internalquery);
}

/* These quote the names of objects. Others may quote a token, or a value that did not convert. */
static bool
quotes_only_names(int sqlstate)
{
    return sqlstate == ERRCODE_INSUFFICIENT_PRIVILEGE || sqlstate == ERRCODE_UNDEFINED_OBJECT ||
           sqlstate == ERRCODE_UNDEFINED_FUNCTION || sqlstate == ERRCODE_DUPLICATE_OBJECT ||
           sqlstate == ERRCODE_DUPLICATE_TABLE || sqlstate == ERRCODE_DUPLICATE_FUNCTION ||
           sqlstate == ERRCODE_INVALID_FUNCTION_DEFINITION ||
           sqlstate == ERRCODE_INVALID_PARAMETER_VALUE ||
           sqlstate == ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE || sqlstate == ERRCODE_WARNING;
}

/* What lies between the first and the last quote. A translation may use other marks. */
static char *
without_quoted(char *message)
{
    char *first = message;

    while (*first != '\0' && *first != '"' && !IS_HIGHBIT_SET(*first))
        first++;
    if (*first == '\0')
        return message;

    const char *last = *first == '"' ? strrchr(first + 1, '"') : NULL;
    return psprintf("%.*s" MASKED "%s", (int) (first - message), message,
                    last != NULL ? last + 1 : "");
}

static void
withhold(ErrorData *report)
{
    /* The server's own logging of statements, durations and plans. */
    if (report->hide_stmt && report->elevel < ERROR)
    {
        report->message = pstrdup(WITHHELD);
        report->detail = NULL;
    }
    else if (report->message != NULL && !quotes_only_names(report->sqlerrcode))
    {
        report->message = without_quoted(report->message);
        report->detail = NULL;
    }
    report->hide_stmt = true;
    report->detail_log = NULL;
    report->context = NULL;
    report->internalquery = NULL;
    report->internalpos = 0;
}

/* The report is sent to the client after this, as changed. */
static void
on_report(ErrorData *report)
{
    /* The detail of a logged EXECUTE is the prepared statement. */
    if (may_hold_secret(report) || (report->hide_stmt && names_function(report->detail)))
    {
        secret_log_hide_statement();
        withhold(report);
    }

    /* A deadlock or a crash is reported with the statements of other processes. */
    if (names_function(report->detail_log))
        report->detail_log = pstrdup(WITHHELD);
    if (report->elevel == LOG && names_function(report->detail))
        report->detail = pstrdup(WITHHELD);
    if (next_emit_log != NULL)
        next_emit_log(report);
}

void
secret_log_install(void)
{
    next_emit_log = emit_log_hook;
    emit_log_hook = on_report;
    next_post_parse_analyze = post_parse_analyze_hook;
    post_parse_analyze_hook = on_analyzed;
}
