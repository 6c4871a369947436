/* Which class a failure belongs to, and what a queue's error rules say about it. */
#include "postgres.h"

#include "lib/stringinfo.h"

#include "policy/ascii.h"
#include "policy/classify.h"

static const struct
{
    const char *name;
    bool retried;
    bool leaves_doubt;
} classes[] = {
    [CLASS_TRANSPORT] = {"transport", .retried = true, .leaves_doubt = true},
    [CLASS_TIMEOUT] = {"timeout", .retried = true, .leaves_doubt = true},
    [CLASS_CONTENTION] = {"contention", .retried = true},
    [CLASS_QUOTA] = {"quota", .retried = true},
    [CLASS_DOWNSTREAM] = {"downstream", .retried = true, .leaves_doubt = true},
    [CLASS_CRASH] = {"crash", .retried = true, .leaves_doubt = true},
    [CLASS_AUTHENTICATION] = {.name = "authentication"},
    [CLASS_AUTHORIZATION] = {.name = "authorization"},
    [CLASS_FORMAT] = {.name = "format"},
    [CLASS_SCHEMA] = {.name = "schema"},
    [CLASS_REFERENCE] = {.name = "reference"},
    [CLASS_PRECONDITION] = {.name = "precondition"},
    [CLASS_CONFLICT] = {.name = "conflict"},
    [CLASS_BUG] = {"bug", .leaves_doubt = true},
};

const char *
class_name(ErrorClass error_class)
{
    return classes[error_class].name;
}

static char *
class_hint(void)
{
    StringInfoData hint;

    initStringInfo(&hint);
    appendStringInfoString(&hint, "Use one of");
    for (size_t i = CLASS_NONE + 1; i < lengthof(classes); i++)
        appendStringInfo(&hint, " %s%c", classes[i].name, i + 1 < lengthof(classes) ? ',' : '.');
    return hint.data;
}

ErrorClass
class_parse(const char *name)
{
    char word[NAMEDATALEN];
    size_t length = 0;

    for (const char *c = name; *c != '\0' && length < sizeof(word); c++)
        if (!ascii_is_space(*c) && *c != '-' && *c != '_')
            word[length++] = *c;
    if (ascii_is_word(word, length, "authorisation"))
        return CLASS_AUTHORIZATION;
    for (size_t i = CLASS_NONE + 1; i < lengthof(classes); i++)
        if (ascii_is_word(word, length, classes[i].name))
            return (ErrorClass) i;
    refuse(ERRCODE_INVALID_PARAMETER_VALUE, class_hint(), "unknown error class \"%s\"", name);
}

bool
class_is_retried(ErrorClass error_class)
{
    return classes[error_class].retried;
}

bool
class_leaves_doubt(ErrorClass error_class)
{
    return classes[error_class].leaves_doubt;
}

static ErrorClass
classify_category(int category)
{
    switch (category)
    {
        case ERRCODE_CONNECTION_EXCEPTION:
            return CLASS_TRANSPORT;
        case ERRCODE_INSUFFICIENT_RESOURCES:
            return CLASS_QUOTA;
        case ERRCODE_SYSTEM_ERROR:
        case ERRCODE_FDW_ERROR:
            return CLASS_DOWNSTREAM;
        case ERRCODE_INVALID_AUTHORIZATION_SPECIFICATION:
            return CLASS_AUTHENTICATION;
        case ERRCODE_DATA_EXCEPTION:
            return CLASS_FORMAT;
        case ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE:
            return CLASS_PRECONDITION;
        default:
            return CLASS_BUG;
    }
}

bool
class_leaves_doubt_as(ErrorClass error_class, const char *effect)
{
    char word[sizeof("unknown") + 1] = "";
    char more;

    if (effect == NULL)
        return class_leaves_doubt(error_class);
    if (sscanf(effect, " %8s %c", word, &more) != 1 ||
        (pg_strcasecmp(word, "absent") != 0 && pg_strcasecmp(word, "unknown") != 0))
        refuse(
            ERRCODE_INVALID_PARAMETER_VALUE,
            "Say 'absent' if nothing happened, or 'unknown'. Report a success with dlq_complete.",
            "effect must be 'absent' or 'unknown'");
    return pg_strcasecmp(word, "unknown") == 0;
}

ErrorClass
classify_sqlstate(int sqlerrcode)
{
    switch (sqlerrcode)
    {
        case ERRCODE_QUERY_CANCELED:
            return CLASS_TIMEOUT;
        case ERRCODE_T_R_SERIALIZATION_FAILURE:
        case ERRCODE_T_R_DEADLOCK_DETECTED:
        case ERRCODE_LOCK_NOT_AVAILABLE:
            return CLASS_CONTENTION;
        case ERRCODE_INSUFFICIENT_PRIVILEGE:
            return CLASS_AUTHORIZATION;
        case ERRCODE_NOT_NULL_VIOLATION:
        case ERRCODE_CHECK_VIOLATION:
            return CLASS_FORMAT;
        case ERRCODE_FOREIGN_KEY_VIOLATION:
        case ERRCODE_NO_DATA_FOUND:
            return CLASS_REFERENCE;
        case ERRCODE_UNIQUE_VIOLATION:
        case ERRCODE_DLQ_CONFLICT:
            return CLASS_CONFLICT;
        default:
            return classify_category(ERRCODE_TO_CATEGORY(sqlerrcode));
    }
}

ErrorClass
classify_http(int status, bool idempotent)
{
    switch (status)
    {
        case 408:
            return CLASS_TIMEOUT;
        case 409:
            return idempotent ? CLASS_CONTENTION : CLASS_CONFLICT;
        case 423:
        case 425:
            return CLASS_CONTENTION;
        case 429:
            return CLASS_QUOTA;
        case 401:
        case 407:
            return CLASS_AUTHENTICATION;
        case 403:
            return CLASS_AUTHORIZATION;
        case 400:
        case 413:
        case 415:
        case 422:
            return CLASS_FORMAT;
        case 404:
        case 410:
            return CLASS_REFERENCE;
        case 402:
        case 412:
        case 428:
            return CLASS_PRECONDITION;
        default:
            if (status / 100 == 2)
                return CLASS_NONE;
            return status / 100 == 5 ? CLASS_DOWNSTREAM : CLASS_BUG;
    }
}

bool
classify_http_is_unknown(int status, bool has_retry_after)
{
    return status / 100 != 2 && status / 100 != 4 && !(status == 503 && has_retry_after);
}

/* An HTTP status or a SQLSTATE, which says less than a constraint's name or a service's code. */
static bool
is_standard_code(const char *code)
{
    size_t length = strlen(code);

    if (length == 3)
        return strspn(code, "0123456789") == length;
    return length == 5 && strspn(code, "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ") == length;
}

/* A rule that only names a contact or a remedy must not shadow one that decides something. */
static const ErrorRule *
rule_for_code(const Queue *queue, const char *code)
{
    ListCell *cell;

    if (code == NULL)
        return NULL;
    foreach (cell, queue->rules)
    {
        const ErrorRule *rule = lfirst(cell);
        if (rule->code != NULL && pg_strcasecmp(rule->code, code) == 0 &&
            (rule->error_class != CLASS_NONE || rule->max_attempts > 0 || rule->is_success))
            return rule;
    }
    return NULL;
}

static const ErrorRule *
rule_for_class(const Queue *queue, ErrorClass error_class)
{
    ListCell *cell;

    foreach (cell, queue->rules)
    {
        const ErrorRule *rule = lfirst(cell);
        if (rule->code == NULL && rule->error_class == error_class)
            return rule;
    }
    return NULL;
}

const ErrorRule *
classify_apply_rules(const Queue *queue, Failure *failure)
{
    const ErrorRule *rule = rule_for_code(queue, failure->code);
    const ErrorRule *other = rule_for_code(queue, failure->other_code);

    if (other != NULL && (rule == NULL || !is_standard_code(failure->other_code)))
        rule = other;
    if (rule != NULL && rule->error_class != CLASS_NONE)
        failure->error_class = rule->error_class;
    if (rule != NULL && (rule->is_success || rule->max_attempts > 0))
        return rule;
    return rule_for_class(queue, failure->error_class);
}
