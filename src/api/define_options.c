/* The optional arguments of dlq_define_*. Each function's SQL signature is its list of options. */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "funcapi.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/formatting.h"
#include "utils/syscache.h"

#include "api/args.h"
#include "api/define.h"
#include "base/compat.h"
#include "base/json.h"
#include "policy/ascii.h"
#include "policy/classify.h"
#include "policy/mask.h"
#include "store/query.h"

#define MAX_OPTION_BYTES 8192
#define MAX_OPTION_ITEMS 256
#define PATH_HINT "Write a jsonpath such as '$.customer.name'."

typedef struct Range
{
    const char *name;
    double least; /* in seconds, for a duration */
    double most;
    const char *words;
} Range;

static const Range ranges[] = {
    {"max_attempts", 1, PG_INT32_MAX, "from 1 to 2147483647"},
    {"backoff_factor", 1, 1000, "from 1 to 1000"},
    {"jitter", 0, 1, "from 0 to 1"},
    {"timeout", 0.001, 7 * SECS_PER_DAY, "from 1 millisecond to 7 days"},
    {"concurrency", 1, 1e6, "from 1 to 1000000"},
    {"rate", 1e-6, 1e9, "from 0.000001 to 1000000000"},
    {"replay_rate", 1e-6, 1e9, "from 0.000001 to 1000000000"},
    {"expires_after", 1e-6, 1e12, "more than zero"},
    {"criticality", 0, 1e9, "from 0 to 1000000000"},
};

static char *
reset_hint(const Option *option)
{
    return psprintf("For the default, write reset => '{%s}'.", option->name);
}

static bool
is_named(const Option *option, const char *name)
{
    return strcmp(option->name, name) == 0;
}

static void
check_range(const Option *option, double value)
{
    for (size_t i = 0; i < lengthof(ranges); i++)
        if (is_named(option, ranges[i].name) &&
            !(value >= ranges[i].least && value <= ranges[i].most))
            refuse(ERRCODE_INVALID_PARAMETER_VALUE, reset_hint(option), "%s must be %s",
                   option->name, ranges[i].words);
}

static void
check_size(const Option *option, Size size, Size most, const char *unit)
{
    if (size > most)
        refuse(ERRCODE_PROGRAM_LIMIT_EXCEEDED, "Shorten it.", "%s has more than %zu %s",
               option->name, most, unit);
}

static const char *
normal_encoding(const char *encoding)
{
    if (pg_strcasecmp(encoding, "json") != 0 && pg_strcasecmp(encoding, "form") != 0)
        refuse(ERRCODE_INVALID_PARAMETER_VALUE, "Write 'json' or 'form'.",
               "unknown encoding \"%s\"", encoding);
    return asc_tolower(encoding, strlen(encoding));
}

/* A text, or one element of a list. */
static Datum
normal_text(const Option *option, const char *given)
{
    check_size(option, strlen(given), MAX_OPTION_BYTES, "bytes");

    const char *value = ascii_trim(given);
    if (*value == '\0')
        refuse(ERRCODE_INVALID_PARAMETER_VALUE, reset_hint(option), "%s cannot be blank",
               option->name);

    if (is_named(option, "redact") || is_named(option, "value_path"))
        json_path_check(value, PATH_HINT);
    else if (is_named(option, "method"))
        value = asc_toupper(value, strlen(value));
    else if (is_named(option, "encoding"))
        value = normal_encoding(value);
    else if (is_named(option, "error_class"))
        value = class_name(class_parse(value));
    else if (is_named(option, "owner"))
        value = given; /* a role's name may end in a space */
    return CStringGetTextDatum(value);
}

static Datum
normal_list(const Option *option, List *given)
{
    Datum items[MAX_OPTION_ITEMS];
    int count = 0;
    ListCell *cell;

    check_size(option, list_length(given), MAX_OPTION_ITEMS, "elements");
    foreach (cell, given)
        items[count++] = normal_text(option, lfirst(cell));
    return PointerGetDatum(construct_array(items, count, TEXTOID, -1, false, TYPALIGN_INT));
}

static Datum
normal_value(const Option *option, FunctionCallInfo fcinfo, int n)
{
    switch (option->type)
    {
        case TEXTOID:
            return normal_text(option, args_string(fcinfo, n));
        case TEXTARRAYOID:
            return normal_list(option, args_strings(fcinfo, n, option->name));
        case JSONBOID:
            check_size(option, VARSIZE(args_json(fcinfo, n)), MAX_PAYLOAD_BYTES, "bytes");
            break;
        case INTERVALOID:
            check_range(option, (double) args_duration(fcinfo, n, option->name) / USECS_PER_SEC);
            break;
        case INT8OID:
            check_range(option, (double) PG_GETARG_INT64(n));
            break;
        case FLOAT8OID:
            check_range(option, PG_GETARG_FLOAT8(n));
            break;
    }
    return PG_GETARG_DATUM(n);
}

Option *
options_find(List *options, const char *name)
{
    ListCell *cell;

    foreach (cell, options)
        if (is_named(lfirst(cell), name))
            return lfirst(cell);
    return NULL;
}

Option *
options_take(List **options, const char *name)
{
    Option *option = options_find(*options, name);

    *options = list_delete_ptr(*options, option);
    return option;
}

char *
option_string(const Option *option)
{
    return option != NULL && !option->reset ? TextDatumGetCString(option->value) : NULL;
}

static void
mark_reset(List *all, List *given, const char *typed)
{
    const char *trimmed = ascii_trim(typed);
    Option *option = options_find(all, asc_tolower(trimmed, strlen(trimmed)));
    ListCell *cell;

    if (option == NULL)
    {
        StringInfo names = makeStringInfo();

        foreach (cell, all)
            appendStringInfo(names, "%s%s", names->len > 0 ? ", " : "",
                             ((Option *) lfirst(cell))->name);
        refuse(ERRCODE_INVALID_PARAMETER_VALUE, psprintf("The options are %s.", names->data),
               "there is no option \"%s\" to reset", typed);
    }
    if (list_member_ptr(given, option))
        refuse(ERRCODE_INVALID_PARAMETER_VALUE, "Give it a value, or name it in reset.",
               "%s is both given and reset", option->name);
    option->reset = true;
}

List *
options_read(FunctionCallInfo fcinfo, int first)
{
    HeapTuple function = SearchSysCache1(PROCOID, ObjectIdGetDatum(fcinfo->flinfo->fn_oid));
    Oid *types;
    char **names;
    char *modes;
    int count = get_func_arg_info(function, &types, &names, &modes);
    List *all = NIL;
    List *given = NIL;
    List *resets = NIL;
    ListCell *cell;

    ReleaseSysCache(function);
    for (int n = first; n < count; n++)
    {
        if (strcmp(names[n], "reset") == 0)
        {
            resets = args_strings(fcinfo, n, "reset");
            continue;
        }

        Option *option = palloc(sizeof(Option));
        *option = (Option){.name = names[n], .type = types[n]};
        all = lappend(all, option);
        if (PG_ARGISNULL(n))
            continue;
        option->value = normal_value(option, fcinfo, n);
        given = lappend(given, option);
    }
    foreach (cell, resets)
        mark_reset(all, given, lfirst(cell));
    foreach (cell, all)
        if (((Option *) lfirst(cell))->reset)
            given = lappend(given, lfirst(cell));
    return given;
}

/* Gives the column's new value, or NULL if it had that value already. */
static Jsonb *
store(const char *table, const char *id_column, int32 id, const Option *option)
{
    const char *column = quote_identifier(option->name);
    const char *sql = psprintf("UPDATE dlq.%s changed SET %s = %s FROM dlq.%s was "
                               "WHERE changed.%s = $1 AND was.%s = $1 "
                               "RETURNING changed.%s IS DISTINCT FROM was.%s, "
                               "coalesce(to_jsonb(changed.%s), 'null')",
                               table, column, option->reset ? "DEFAULT" : "$2", table, id_column,
                               id_column, column, column, column);
    Rows rows = query(sql, "ix", id, option->type, (NullableDatum){option->value, option->reset});

    return rows_bool(&rows, 0, 0) ? rows_json(&rows, 0, 1) : NULL;
}

Jsonb *
define_hide_headers(Jsonb *headers)
{
    if (headers == NULL || !JB_ROOT_IS_OBJECT(headers))
        return headers;

    List *names = json_keys(headers);
    JsonBuilder hidden = {0};
    ListCell *cell;

    json_open_object(&hidden, NULL);
    foreach (cell, names)
        json_put_text(&hidden, lfirst(cell), MASKED);
    json_close_object(&hidden);
    return json_finish(&hidden);
}

Jsonb *
options_store(const char *table, const char *id_column, int32 id, List *options)
{
    JsonBuilder changes = {0};
    bool changed = false;
    ListCell *cell;

    json_open_object(&changes, NULL);
    foreach (cell, options)
    {
        const Option *option = lfirst(cell);
        Jsonb *value = store(table, id_column, id, option);

        changed |= value != NULL;
        if (value != NULL && is_named(option, "headers"))
            value = define_hide_headers(value);
        json_put_json(&changes, option->name, value);
    }
    json_close_object(&changes);
    return changed ? json_finish(&changes) : NULL;
}
