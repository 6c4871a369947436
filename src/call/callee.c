/* An owner's function, looked up and ready to call. */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "pgstat.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "base/compat.h"
#include "base/digest.h"
#include "base/json.h"
#include "base/uuid.h"
#include "call/callee.h"

/* Two would show a doubled effect; the rest are only counted, for the evidence. */
#define MAX_PROBE_RECORDS 1000
#define VERSION_LENGTH 8
#define RESOLVED_SIGNATURES 128

typedef struct Resolved
{
    uint64 as_of; /* a value of catalog_changes */
    Oid user;     /* who needs the right to use its schema */
    Oid function;
    char signature[3 * NAMEDATALEN];
} Resolved;

static uint64 catalog_changes;

static List *callees; /* in TopTransactionContext, like the definitions that they point to */

static void
forget_callees(void *unused)
{
    callees = NIL;
}

static FuncExpr *
call_expression(Oid function, Oid result_type, Oid argument_type, Datum argument)
{
    Const *value = makeConst(argument_type, -1, InvalidOid, -1, argument, argument == 0, false);

    return makeFuncExpr(function, result_type, list_make1(value), InvalidOid, InvalidOid,
                        COERCE_EXPLICIT_CALL);
}

static void
on_catalog_change(Datum unused, int cache, uint32 hash)
{
    catalog_changes++;
}

/* Parsing a signature costs as much as several small jobs, so recent ones are remembered. */
static Oid
resolve(const char *signature)
{
    static Resolved recent[RESOLVED_SIGNATURES];
    Resolved *known =
        &recent[hash_bytes((const unsigned char *) signature, (int) strlen(signature)) %
                RESOLVED_SIGNATURES];

    if (catalog_changes == 0)
    {
        CacheRegisterSyscacheCallback(PROCOID, on_catalog_change, 0);
        CacheRegisterSyscacheCallback(NAMESPACEOID, on_catalog_change, 0);
        CacheRegisterSyscacheCallback(AUTHMEMROLEMEM, on_catalog_change, 0);
        catalog_changes++;
    }
    if (known->as_of == catalog_changes && known->user == GetUserId() &&
        strcmp(known->signature, signature) == 0)
        return known->function;

    Resolved fresh = {.as_of = catalog_changes, .user = GetUserId()};

    fresh.function =
        DatumGetObjectId(DirectFunctionCall1(regprocedurein, CStringGetDatum(signature)));
    strlcpy(fresh.signature, signature, sizeof(fresh.signature));
    *known = fresh;
    return fresh.function;
}

static Callee *
look_up(const Target *target)
{
    Oid oid = resolve(target->function);
    Callee *callee = palloc0(sizeof(Callee));
    Oid *argument_types;
    int argument_count;

    if (compat_function_aclcheck(oid, GetUserId(), ACL_EXECUTE) != ACLCHECK_OK)
        aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_FUNCTION, get_func_name(oid));
    InvokeFunctionExecuteHook(oid);
    callee->target = target;
    callee->user = GetUserId();
    callee->as_of = catalog_changes;
    callee->result_type = get_func_signature(oid, &argument_types, &argument_count);
    if (argument_count != 1 || get_func_prokind(oid) != PROKIND_FUNCTION)
        refuse(ERRCODE_WRONG_OBJECT_TYPE, "Define the step again with dlq_define_step.",
               "%s is not a function of one argument", target->function);
    callee->argument_type = argument_types[0];
    callee->is_volatile = func_volatile(oid) == PROVOLATILE_VOLATILE;
    fmgr_info(oid, &callee->function);
    fmgr_info_set_expr((Node *) call_expression(oid, callee->result_type, argument_types[0], 0),
                       &callee->function);
    fmgr_info(F_TO_JSONB, &callee->to_json);
    fmgr_info_set_expr((Node *) call_expression(F_TO_JSONB, JSONBOID, callee->result_type, 0),
                       &callee->to_json);
    return callee;
}

Callee *
callee_last_found(const Target *target)
{
    ListCell *cell;

    foreach (cell, callees)
        if (((Callee *) lfirst(cell))->target == target &&
            ((Callee *) lfirst(cell))->user == GetUserId())
            return lfirst(cell);
    return NULL;
}

Callee *
callee_find(const Target *target)
{
    static MemoryContextCallback reset = {.func = forget_callees};
    Callee *callee = callee_last_found(target);

    /* In an application's transaction, the function may be redefined between two calls. */
    if (callee != NULL && (IsBackgroundWorker || callee->as_of == catalog_changes))
        return callee;

    MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
    Callee *fresh = look_up(target);

    if (callees == NIL)
        MemoryContextRegisterResetCallback(TopTransactionContext, &reset);
    callees = lcons(fresh, list_delete_ptr(callees, callee));
    MemoryContextSwitchTo(caller);
    return fresh;
}

const char *
callee_version(Callee *callee)
{
    static const AttrNumber parts[] = {Anum_pg_proc_prosrc, Anum_pg_proc_prosqlbody};
    HeapTuple tuple;

    if (callee->version != NULL ||
        !HeapTupleIsValid(tuple =
                              SearchSysCache1(PROCOID, ObjectIdGetDatum(callee->function.fn_oid))))
        return callee->version;
    digest_begin();
    for (size_t i = 0; i < lengthof(parts); i++)
    {
        bool is_null;
        Datum source = SysCacheGetAttr(PROCOID, tuple, parts[i], &is_null);

        digest_string(is_null ? NULL : TextDatumGetCString(source));
    }
    ReleaseSysCache(tuple);

    pg_uuid_t digest = digest_end();
    char *version = MemoryContextStrdup(TopTransactionContext, uuid_print(&digest));

    version[VERSION_LENGTH] = '\0';
    return callee->version = version;
}

static Jsonb *
as_json(Callee *callee, Datum value)
{
    return DatumGetJsonbP(callee->result_type == JSONBOID ? value
                                                          : FunctionCall1(&callee->to_json, value));
}

Jsonb *
callee_call(Callee *callee, Datum argument)
{
    LOCAL_FCINFO(call, 1);
    PgStat_FunctionCallUsage usage;

    InitFunctionCallInfoData(*call, &callee->function, 1, InvalidOid, NULL, NULL);
    call->args[0] = (NullableDatum){argument, false};
    pgstat_init_function_usage(call, &usage);

    Datum value = FunctionCallInvoke(call);
    pgstat_end_function_usage(&usage, true);
    return call->isnull || callee->result_type == VOIDOID ? NULL : as_json(callee, value);
}

Jsonb *
callee_collect(Callee *callee, Datum argument)
{
    FuncExpr *call = call_expression(callee->function.fn_oid, callee->result_type,
                                     callee->argument_type, argument);
    ExprContext *context = CreateStandaloneExprContext();
    TupleDesc shape = CreateTemplateTupleDesc(1);
    JsonBuilder records = {0};

    call->funcretset = callee->function.fn_retset;
    if (type_is_rowtype(callee->result_type))
        refuse(ERRCODE_DATATYPE_MISMATCH, "Return to_jsonb(row) for each record.",
               "probe %s must return setof jsonb", callee->target->function);
    TupleDescInitEntry(shape, 1, "record", callee->result_type, -1, 0);

    Tuplestorestate *rows = ExecMakeTableFunctionResult(
        ExecInitTableFunctionResult((Expr *) call, context, NULL), context,
        AllocSetContextCreate(CurrentMemoryContext, "dlq probe", ALLOCSET_SMALL_SIZES), shape,
        false);
    TupleTableSlot *slot = MakeSingleTupleTableSlot(shape, &TTSOpsMinimalTuple);

    json_open_array(&records, NULL);
    for (int i = 0; i < MAX_PROBE_RECORDS && tuplestore_gettupleslot(rows, true, false, slot); i++)
    {
        bool is_null;
        Datum value = slot_getattr(slot, 1, &is_null);

        if (!is_null)
            json_put_json(&records, NULL,
                          DatumGetJsonbPCopy(JsonbPGetDatum(as_json(callee, value))));
    }
    json_close_array(&records);
    ExecDropSingleTupleTableSlot(slot);
    tuplestore_end(rows);
    FreeExprContext(context, true);
    return json_finish(&records);
}
