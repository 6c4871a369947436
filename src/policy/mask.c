/* Learns what to hide, and masks texts: scanners mark bytes, and each marked run becomes MASKED. */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "base/compat.h"
#include "base/json.h"
#include "policy/mask_internal.h"

/* Of a long text, so much is shown. As much again is read, to see what straddles the cut. */
#define SHOWN_BYTES (2 * MAX_ERROR_BYTES)

/* Past this, all of a value is hidden, so that no input costs more than linear time. */
#define MAX_ROUNDS 6

/* Marks what is sensitive by its shape. The marks last until the next call. */
static Marks *
scan(Masker *masker, const char *text, int length)
{
    Marks *marks = &masker->marks;

    if (length > masker->capacity)
    {
        masker->capacity = length;
        marks->hidden = repalloc(marks->hidden, length);
    }
    marks->text = text;
    marks->length = length;
    memset(marks->hidden, false, length);
    sensitive_mark_values(marks);
    sensitive_mark_pairs(marks);
    return marks;
}

/* Returns whether anything is marked. Earlier masks are, so that they merge and never nest. */
static bool
mark_all(Masker *masker, const char *text, int length)
{
    Marks *marks = scan(masker, text, length);

    repeats_mark(&masker->secrets, marks);
    repeats_mark(&masker->repeats, marks);
    for (int i = 0; i < length; i++)
        if (text[i] == MASKED[0] && marks_has(marks, i, MASKED))
            marks_hide(marks, i, i + MASKED_BYTES);
    return memchr(marks->hidden, true, length) != NULL;
}

/* Writes the first shown bytes of the text in at most limit bytes, by whole characters. */
static char *
render(const Marks *marks, int shown, int limit)
{
    int encoding = GetDatabaseEncoding();
    bool hiding = false;
    StringInfoData out;

    initStringInfo(&out);
    for (int i = 0, width; i < Min(marks->length, shown); i += width)
    {
        width = IS_HIGHBIT_SET(marks->text[i]) ? pg_encoding_mblen(encoding, marks->text + i) : 1;
        if (i + width > marks->length)
            break;

        bool hidden = marks->hidden[i];
        for (int j = 1; j < width; j++)
            hidden |= marks->hidden[i + j];
        if (hidden && hiding)
            continue;
        hiding = hidden;
        if (out.len + (hidden ? MASKED_BYTES : width) > limit)
            break;
        if (hidden)
            appendStringInfoString(&out, MASKED);
        for (int j = 0; j < width && !hidden; j++)
            appendStringInfoCharMacro(&out, marks->text[i + j]);
    }
    return out.data;
}

/*
 * Returns NULL if the text may stay as it is. Masking or cutting can give the rest a new shape, so
 * this goes on until nothing changes.
 */
static char *
mask_bytes(Masker *masker, const char *text, int length, int shown, int limit)
{
    char *result = NULL;

    for (int round = 0; round < MAX_ROUNDS; round++)
    {
        if (!mark_all(masker, text, length) && length <= limit)
            return result;

        char *next = render(&masker->marks, shown, limit);
        int next_length = (int) strlen(next);
        bool settled = next_length == length && memcmp(next, text, length) == 0;

        if (result != NULL)
            pfree(result);
        result = pstrdup(next); /* without the buffer's slack, as a document has many strings */
        pfree(next);
        if (settled)
            return result;
        text = result;
        length = next_length;
    }
    return pstrdup(MASKED);
}

char *
masker_bytes(Masker *masker, const char *text, int length)
{
    return mask_bytes(masker, text, length, PG_INT32_MAX, PG_INT32_MAX);
}

bool
masker_hides_number(Masker *masker, Numeric value)
{
    if (json_number_swells(value))
        return true;

    char *number = DatumGetCString(DirectFunctionCall1(numeric_out, NumericGetDatum(value)));
    bool hidden = mark_all(masker, number, (int) strlen(number));

    pfree(number);
    return hidden;
}

static void
learn_hidden(Masker *masker, const char *value, int length)
{
    if (length != MASKED_BYTES || memcmp(value, MASKED, MASKED_BYTES) != 0)
        repeats_add(&masker->repeats, value, length);
}

/* The parts count too: an error may repeat "Bearer abc" without its first word. */
static void
learn_text(Masker *masker, const char *text, int length, bool hidden)
{
    const Marks *marks = scan(masker, text, length);

    for (int start = 0, end; start < length; start = end + 1)
    {
        for (end = start; end < length && marks->hidden[end];)
            end++;
        if (end > start && !(hidden && end - start == length))
            learn_hidden(masker, text + start, end - start);
    }
    if (hidden)
        learn_hidden(masker, text, length);
}

static void
learn_scalar(Masker *masker, const JsonbValue *value, bool hidden)
{
    if (value->type == jbvString)
        learn_text(masker, value->val.string.val, value->val.string.len, hidden);
    else if (value->type == jbvNumeric && hidden && !json_number_swells(value->val.numeric))
    {
        char *number = numeric_normalize(value->val.numeric);

        learn_hidden(masker, number, (int) strlen(number));
        pfree(number);
    }
}

/* A loop, as an error here would keep a job with a deep payload from ever reaching quarantine. */
static void
learn_values(Masker *masker, Jsonb *document, bool all_hidden)
{
    JsonbIterator *iterator = JsonbIteratorInit(&document->root);
    JsonbIteratorToken token;
    JsonbValue item;
    int depth = 0;
    int hidden_from = all_hidden ? 0 : PG_INT32_MAX; /* the depth of the secret key we are under */

    while ((token = JsonbIteratorNext(&iterator, &item, false)) != WJB_DONE)
    {
        CHECK_FOR_INTERRUPTS();
        if (token == WJB_BEGIN_OBJECT || token == WJB_BEGIN_ARRAY)
            depth++;
        else if (token == WJB_END_OBJECT || token == WJB_END_ARRAY)
            hidden_from = --depth < hidden_from ? PG_INT32_MAX : hidden_from;
        else if (token != WJB_KEY)
            learn_scalar(masker, &item, depth >= hidden_from);
        else if (depth <= hidden_from)
            hidden_from =
                sensitive_is_key(item.val.string.val, item.val.string.len) ? depth : PG_INT32_MAX;
    }
}

static int
compare_containers(const void *left, const void *right)
{
    const JsonbValue *a = lfirst((const ListCell *) left);
    const JsonbValue *b = lfirst((const ListCell *) right);

    if (a->val.binary.len != b->val.binary.len)
        return a->val.binary.len < b->val.binary.len ? -1 : 1;
    return memcmp(a->val.binary.data, b->val.binary.data, a->val.binary.len);
}

bool
masker_hides_container(const Masker *masker, JsonbValue *value)
{
    ListCell wanted = {.ptr_value = value};

    return masker->containers != NIL &&
           bsearch(&wanted, list_head(masker->containers), list_length(masker->containers),
                   sizeof(ListCell), compare_containers) != NULL;
}

/* A jsonpath gives values and not their places, so what it selects is hidden wherever it is. */
static void
learn_path(Masker *masker, Jsonb *document, char *path)
{
    Jsonb *selected = json_path_all(document, path);

    learn_values(masker, selected, true);
    for (uint32 i = 0; i < JB_ROOT_COUNT(selected); i++)
    {
        JsonbValue *item = getIthJsonbValueFromContainer(&selected->root, i);

        if (item->type == jbvBinary)
            masker->containers = lappend(masker->containers, item);
        else if (item->type == jbvBool)
            masker->flag_paths = list_append_unique_ptr(masker->flag_paths, path);
    }
}

Masker *
masker_create(const Queue *queue)
{
    Masker *masker = palloc0(sizeof(Masker));
    ListCell *cell;

    masker->queue = queue;
    masker->capacity = 256;
    masker->marks.hidden = palloc(masker->capacity);
    foreach (cell, queue != NULL ? queue->secrets : NIL)
    {
        const Secret *secret = lfirst(cell);
        learn_text(masker, secret->value, (int) strlen(secret->value), true);
    }
    masker->secrets = masker->repeats;
    masker->repeats = (Repeats){0};

    /* Or a reason such as "ab..." would tell its writer a secret, one letter after another. */
    masker->secrets.never_cut = true;
    return masker;
}

void
masker_learn(Masker *masker, Jsonb *document)
{
    ListCell *cell;

    if (document == NULL)
        return;
    learn_values(masker, document, false);
    foreach (cell, masker->queue != NULL ? masker->queue->redact : NIL)
        learn_path(masker, document, lfirst(cell));
    if (masker->containers != NIL)
        qsort(list_head(masker->containers), list_length(masker->containers), sizeof(ListCell),
              compare_containers);
}

char *
masker_text(Masker *masker, const char *text)
{
    if (text == NULL)
        return NULL;

    int length = (int) strnlen(text, 2 * (size_t) SHOWN_BYTES);
    char *masked = mask_bytes(masker, text, length, SHOWN_BYTES, MAX_ERROR_BYTES);

    return masked != NULL ? masked : pstrdup(text);
}

char *
mask_text(const Queue *queue, Jsonb *payload, const char *text)
{
    if (text == NULL)
        return NULL;

    Masker *masker = masker_create(queue);

    masker_learn(masker, payload);
    return masker_text(masker, text);
}
