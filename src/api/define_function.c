/* Finds and checks the SQL functions that steps name. */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/namespace.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "commands/dbcommands.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"
#include "utils/syscache.h"
#include "utils/varlena.h"

#include "api/define.h"
#include "base/compat.h"

static const char *const shape_hints[ACTION_COUNT] = {
    [ACTION_RUN] = "A handler takes (jsonb) or (dlq.job), and returns void or one value.",
    [ACTION_PROBE] = "A probe takes (dlq.job) or (jsonb), and returns SETOF jsonb.",
    [ACTION_UNDO] = "A compensation takes (jsonb) or (dlq.job), and returns void or one value."};

static bool
takes_a_job(Oid function)
{
    Oid job_type = GetSysCacheOid2(TYPENAMENSP, Anum_pg_type_oid, CStringGetDatum("job"),
                                   ObjectIdGetDatum(get_namespace_oid("dlq", false)));
    Oid *types;
    int count;

    get_func_signature(function, &types, &count);
    return count == 1 && (types[0] == JSONBOID || types[0] == job_type);
}

/* Of the functions with this name, the one with fitting arguments, or else any. */
static Oid
find_by_name(const char *name)
{
    List *parts = textToQualifiedNameList(cstring_to_text(name));
    Oid fitting = InvalidOid;
    Oid other = InvalidOid;

    for (FuncCandidateList found = FuncnameGetCandidates(parts, -1, NIL, false, false, false, true);
         found != NULL; found = found->next)
    {
        if (!OidIsValid(found->oid))
            continue;
        if (!takes_a_job(found->oid))
            other = found->oid;
        else if (!OidIsValid(fitting))
            fitting = found->oid;
        else
            refuse(ERRCODE_AMBIGUOUS_FUNCTION,
                   psprintf("Name one: %s or %s.", quote_literal_cstr(psprintf("%s(jsonb)", name)),
                            quote_literal_cstr(psprintf("%s(dlq.job)", name))),
                   "function \"%s\" exists for both jsonb and dlq.job", name);
    }
    return OidIsValid(fitting) ? fitting : other;
}

static Oid
find_by_signature(const char *signature)
{
    LOCAL_FCINFO(call, 1);

    InitFunctionCallInfoData(*call, NULL, 1, InvalidOid, NULL, NULL);
    call->args[0] = (NullableDatum){CStringGetTextDatum(signature), false};

    Datum found = to_regprocedure(call);
    return call->isnull ? InvalidOid : DatumGetObjectId(found);
}

static Oid
find(const char *name)
{
    size_t length = strlen(name);

    if (strstr(name, "://") != NULL)
        refuse(ERRCODE_INVALID_PARAMETER_VALUE, "Give a URL as url, probe_url or compensate_url.",
               "a URL is not a function's name");

    /* As in CREATE TRIGGER, name() stands for the name. */
    if (length > 2 && strcmp(name + length - 2, "()") == 0)
        return find_by_name(pnstrdup(name, length - 2));
    return name[length - 1] == ')' ? find_by_signature(name) : find_by_name(name);
}

/* Why the function cannot serve, or NULL. */
static const char *
flaw_of(Oid function, Action action)
{
    Oid result = get_func_rettype(function);

    if (get_func_prokind(function) != PROKIND_FUNCTION)
        return "is not a plain function";
    if (!takes_a_job(function))
        return "has the wrong arguments";
    if (action == ACTION_PROBE)
        return get_func_retset(function) && result == JSONBOID ? NULL
                                                               : "does not return SETOF jsonb";
    if (get_func_retset(function))
        return "returns a set";
    if (get_typtype(result) == TYPTYPE_PSEUDO && result != VOIDOID && result != RECORDOID)
        return "returns a type that cannot be stored";
    return NULL;
}

char *
define_function(const char *name, Action action)
{
    Oid function = find(name);

    if (!OidIsValid(function))
        refuse(ERRCODE_UNDEFINED_FUNCTION,
               "Create it first. Give its schema if that is not in search_path, and double "
               "quotes if its name has capitals.",
               "function \"%s\" does not exist", name);
    if (isAnyTempNamespace(get_func_namespace(function)))
        refuse(ERRCODE_INVALID_PARAMETER_VALUE, "Create it in an ordinary schema.",
               "function \"%s\" is temporary, so no worker could call it", name);

    char *signature = format_procedure_qualified(function);
    const char *flaw = flaw_of(function, action);

    if (flaw != NULL)
        refuse(ERRCODE_INVALID_FUNCTION_DEFINITION, shape_hints[action], "%s %s", signature, flaw);
    return signature;
}

static bool
may(PGFunction check, Oid role, Oid object, const char *privilege)
{
    return DatumGetBool(DirectFunctionCall3(check, ObjectIdGetDatum(role), ObjectIdGetDatum(object),
                                            CStringGetTextDatum(privilege)));
}

static void
check_may_call(Oid owner, const char *owner_name, const char *signature)
{
    Oid function = find_by_signature(signature);
    const char *grantee = quote_identifier(owner_name);

    /* Dropped since it was named, which dlq_health reports. */
    if (!OidIsValid(function))
        return;

    Oid schema = get_func_namespace(function);
    if (!may(has_schema_privilege_id_id, owner, schema, "USAGE"))
        refuse(ERRCODE_INSUFFICIENT_PRIVILEGE,
               psprintf("Run GRANT USAGE ON SCHEMA %s TO %s.",
                        quote_identifier(get_namespace_name(schema)), grantee),
               "the queue's owner \"%s\" cannot use the schema of %s", owner_name, signature);
    if (!may(has_function_privilege_id_id, owner, function, "EXECUTE"))
        refuse(ERRCODE_INSUFFICIENT_PRIVILEGE,
               psprintf("Run GRANT EXECUTE ON FUNCTION %s TO %s.", signature, grantee),
               "the queue's owner \"%s\" cannot execute %s", owner_name, signature);
}

static void
warn_of_no_connection(const char *owner_name, const char *remedy)
{
    ereport(WARNING, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
            errmsg("no worker can connect as the queue's owner \"%s\", so its SQL steps will wait",
                   owner_name),
            errhint("Run %s.", remedy));
}

void
define_check_owner(const Queue *queue, const Step *only)
{
    List *signatures = NIL;
    ListCell *cell;

    for (const Step *step = queue->steps; step < queue->steps + queue->step_count; step++)
        for (int action = 0; action < ACTION_COUNT; action++)
            if (step->targets[action].function != NULL && (only == NULL || only->id == step->id))
                signatures = lappend(signatures, step->targets[action].function);
    if (signatures == NIL)
        return;

    HeapTuple tuple = SearchSysCacheCopy1(AUTHOID, ObjectIdGetDatum(queue->owner));
    if (!HeapTupleIsValid(tuple))
        refuse(ERRCODE_UNDEFINED_OBJECT,
               "Name a new one with dlq_define_queue(queue, owner => role).",
               "the owner of queue \"%s\" has been dropped", queue->name);

    Form_pg_authid owner = (Form_pg_authid) GETSTRUCT(tuple);
    const char *name = NameStr(owner->rolname);

    foreach (cell, signatures)
        check_may_call(queue->owner, name, lfirst(cell));
    if (WORKERS_NEED_LOGIN && !owner->rolcanlogin)
        warn_of_no_connection(name, psprintf("ALTER ROLE %s LOGIN", quote_identifier(name)));
    if (!may(has_database_privilege_id_id, queue->owner, MyDatabaseId, "CONNECT"))
        warn_of_no_connection(name, psprintf("GRANT CONNECT ON DATABASE %s TO %s",
                                             quote_identifier(get_database_name(MyDatabaseId)),
                                             quote_identifier(name)));
}
