/* Runs one target under libFuzzer, from SQL: SELECT fuzz('cron', '-max_total_time=10 corpus'). */
#include "postgres.h"

#include <signal.h>

#include "fmgr.h"
#include "mb/pg_wchar.h"
#include "nodes/pg_list.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "fuzz.h"

#define MAX_ARGUMENTS 32

PG_MODULE_MAGIC;

extern int LLVMFuzzerRunDriver(int *argc, char ***argv, int (*test)(const uint8 *, size_t));

static const struct Target
{
    const char *name;
    void (*run)(const char *input);
    bool refuses;
} targets[] = {
    {"cron", fuzz_cron, true},
    {"lease", fuzz_lease, false},
    {"mask", fuzz_mask, false},
    {"template", fuzz_template, true},
};

static const struct Target *target;
static MemoryContext input_context;
static List *parts;

void
fuzz_fail(const char *condition, const char *file, int line)
{
    fprintf(stderr, "%s:%d: failed: %s\n", file, line, condition);
    abort();
}

/* From malloc, as AddressSanitizer cannot see the end of a palloc'd chunk. */
static char *
copy_exactly(const char *data, size_t size)
{
    char *copy = strndup(data, size);

    require(copy != NULL);
    parts = lappend(parts, copy);
    return copy;
}

char *
fuzz_part(const char **input)
{
    size_t size = strcspn(*input, "|");
    char *part = copy_exactly(*input, size);

    *input += size + ((*input)[size] == '|');
    return part;
}

static void
check_refusal(void)
{
    MemoryContextSwitchTo(input_context);

    ErrorData *error = CopyErrorData();
    int category = ERRCODE_TO_CATEGORY(error->sqlerrcode);

    FlushErrorState();
    if (!target->refuses ||
        (category != ERRCODE_DATA_EXCEPTION && category != ERRCODE_PROGRAM_LIMIT_EXCEEDED))
        fuzz_fail(error->message, error->filename, error->lineno);
}

static int
test_input(const uint8 *data, size_t size)
{
    MemoryContext outer = MemoryContextSwitchTo(input_context);
    ListCell *cell;

    /* The code under test holds no lock or buffer, so an error needs no subtransaction. */
    PG_TRY();
    {
        if (pg_verifymbstr((const char *) data, (int) size, true))
            target->run(copy_exactly((const char *) data, size));
    }
    PG_CATCH();
    {
        check_refusal();
    }
    PG_END_TRY();
    foreach (cell, parts)
        free(lfirst(cell));
    parts = NIL;
    MemoryContextSwitchTo(outer);
    MemoryContextReset(input_context);
    return 0;
}

PG_FUNCTION_INFO_V1(fuzz);

Datum
fuzz(PG_FUNCTION_ARGS)
{
    char *name = text_to_cstring(PG_GETARG_TEXT_PP(0));
    char *options = text_to_cstring(PG_GETARG_TEXT_PP(1));
    char *arguments[MAX_ARGUMENTS + 1] = {name};
    char **argv = arguments;
    int argc = 1;

    for (size_t i = 0; i < lengthof(targets); i++)
        if (strcmp(name, targets[i].name) == 0)
            target = &targets[i];
    require(target != NULL);
    for (char *word = strtok(options, " "); word && argc < MAX_ARGUMENTS; word = strtok(NULL, " "))
        arguments[argc++] = word;

    /* libFuzzer leaves a signal alone if it has a handler, and needs this one to report a hang. */
    signal(SIGALRM, SIG_DFL);
    input_context = AllocSetContextCreate(CurrentMemoryContext, "input", ALLOCSET_DEFAULT_SIZES);
    PG_RETURN_INT32(LLVMFuzzerRunDriver(&argc, &argv, test_input));
}
