/* Masks texts and JSON: scanners mark the bytes to hide, and each marked run becomes MASKED. */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/numeric.h"

#include "base/compat.h"
#include "base/json.h"
#include "policy/mask.h"
#include "policy/repeats.h"

#define MASKED_BYTES ((int) sizeof(MASKED) - 1)

/* Of a long text, so much is shown. As much again is read, to see what straddles the cut. */
#define SHOWN_BYTES (2 * MAX_ERROR_BYTES)

/* Past these, everything is hidden, so that no input costs more than linear time or the stack. */
#define MAX_ROUNDS 6
#define MAX_DEPTH 200

struct Masker
{
    const Queue *queue;
    Repeats repeats;
    List *containers; /* of JsonbValue: the objects and arrays that redact paths select */
    List *flag_paths; /* of char *: the redact paths that select a boolean */
    Marks marks;
    int capacity; /* of marks.hidden */
};

static const JsonbValue masked_value = {.type = jbvString,
                                        .val.string = {.len = MASKED_BYTES, .val = MASKED}};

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

static char *
print_number(Numeric number)
{
    return DatumGetCString(DirectFunctionCall1(numeric_out, NumericGetDatum(number)));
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
    else if (value->type == jbvNumeric && hidden)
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

/* Hiding each equal boolean would give the value away, so these go by their key. */
static bool
is_redacted_flag(const Masker *masker, const JsonbValue *key)
{
    ListCell *cell;

    foreach (cell, masker->flag_paths)
    {
        const char *path = lfirst(cell);

        if (key == NULL || strstr(path, ".*") != NULL || strchr(path, '\\') != NULL ||
            strstr(path, pnstrdup(key->val.string.val, key->val.string.len)) != NULL)
            return true;
    }
    return false;
}

static bool
is_redacted_container(const Masker *masker, JsonbValue *value)
{
    ListCell wanted = {.ptr_value = value};

    return masker->containers != NIL &&
           bsearch(&wanted, list_head(masker->containers), list_length(masker->containers),
                   sizeof(ListCell), compare_containers) != NULL;
}

static bool
is_hidden_number(Masker *masker, Numeric value)
{
    char *number = print_number(value);
    bool hidden = mark_all(masker, number, (int) strlen(number));

    pfree(number);
    return hidden;
}

/* Is the value hidden as a whole, for any reason but the text in it? */
static bool
is_hidden(Masker *masker, const JsonbValue *key, JsonbValue *value)
{
    if (value->type == jbvNull)
        return false;
    if (key != NULL && sensitive_is_key(key->val.string.val, key->val.string.len))
        return true;
    if (value->type == jbvBool)
        return is_redacted_flag(masker, key);
    if (value->type == jbvNumeric)
        return is_hidden_number(masker, value->val.numeric);
    return value->type == jbvBinary && is_redacted_container(masker, value);
}

static JsonbValue
mask_string(Masker *masker, JsonbValue string)
{
    char *masked = mask_bytes(masker, string.val.string.val, string.val.string.len, PG_INT32_MAX,
                              PG_INT32_MAX);

    return masked != NULL ? json_string_value(masked) : string;
}

static JsonbValue
mask_item(Masker *masker, const JsonbValue *key, JsonbValue item, int depth)
{
    if (is_hidden(masker, key, &item) || (item.type == jbvBinary && depth > MAX_DEPTH))
        return masked_value;
    return item.type == jbvString ? mask_string(masker, item) : item;
}

static JsonbValue *
mask_container(Masker *masker, JsonbParseState **state, JsonbContainer *container, int depth)
{
    JsonbIterator *iterator = JsonbIteratorInit(container);
    JsonbIteratorToken token;
    JsonbValue key = {0};
    JsonbValue item;
    JsonbValue *last = NULL;

    check_stack_depth();
    while ((token = JsonbIteratorNext(&iterator, &item, true)) != WJB_DONE)
    {
        CHECK_FOR_INTERRUPTS();
        if (token == WJB_KEY)
        {
            key = item;
            item = mask_string(masker, key);
            if (item.val.string.val != key.val.string.val &&
                sensitive_is_key(item.val.string.val, item.val.string.len))
                key = item;
            pushJsonbValue(state, token, &item);
        }
        else if (token == WJB_VALUE || token == WJB_ELEM)
        {
            item = mask_item(masker, token == WJB_VALUE ? &key : NULL, item, depth);
            if (item.type == jbvBinary)
                mask_container(masker, state, item.val.binary.data, depth + 1);
            else
                pushJsonbValue(state, token, &item);
        }
        else
            last = pushJsonbValue(state, token, NULL);
    }
    return last;
}

static JsonbValue
mask_root(Masker *masker, const char *key, JsonbValue value)
{
    JsonbValue name = json_string_value(key != NULL ? key : "");

    return mask_item(masker, key != NULL ? &name : NULL, value, 0);
}

Jsonb *
masker_json(Masker *masker, const char *key, Jsonb *value)
{
    if (value == NULL)
        return NULL;

    JsonbParseState *state = NULL;
    JsonbValue root = mask_root(masker, key, json_root_value(value));

    return JsonbValueToJsonb(
        root.type == jbvBinary ? mask_container(masker, &state, root.val.binary.data, 1) : &root);
}

bool
masker_hides(Masker *masker, const char *key, const JsonbValue *value)
{
    if (value == NULL)
        return false;

    JsonbValue root = mask_root(masker, key, *value);

    return root.type == jbvString && root.val.string.len == MASKED_BYTES &&
           memcmp(root.val.string.val, MASKED, MASKED_BYTES) == 0;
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

Jsonb *
mask_json(const Queue *queue, Jsonb *payload, Jsonb *value)
{
    if (value == NULL)
        return NULL;

    Masker *masker = masker_create(queue);

    masker_learn(masker, payload);
    if (value != payload)
        masker_learn(masker, value);
    return masker_json(masker, NULL, value);
}
