/* Compares the records that a probe found with the payload that was sent. */
#include "postgres.h"

#include "mb/pg_wchar.h"

#include "base/compat.h"
#include "base/json.h"
#include "policy/mask.h"
#include "policy/match.h"

#define MAX_EVIDENCE_FIELDS 16
#define MAX_EVIDENCE_VALUE_BYTES 256

#define MATCH_HINT                                                                                 \
    "Map each field of the record to a jsonpath on the payload or to a quoted literal, as in "     \
    "match => '{\"amount\": \"$.amount\", \"status\": \"\\\"paid\\\"\"}'."

/* One entry of a match. Its source is a jsonpath, or a literal that is not a string. */
typedef struct Field
{
    char *name;
    Jsonb *source;
    char *path;
} Field;

static List *
fields_of(Jsonb *match)
{
    List *fields = NIL;
    ListCell *cell;

    foreach (cell, json_keys(match))
    {
        Field *field = palloc(sizeof(Field));

        field->name = lfirst(cell);
        field->source = json_get_json(match, field->name);
        field->path = json_get_text(match, field->name);
        fields = lappend(fields, field);
    }
    return fields;
}

static bool
is_jsonpath(const char *name)
{
    return (name[0] == '$' && (name[1] == '\0' || name[1] == '.' || name[1] == '[')) ||
           strncmp(name, "strict $", 8) == 0 || strncmp(name, "lax $", 5) == 0;
}

/* NULL, the one value that a path selects, or an array of several. */
static Jsonb *
select_value(Jsonb *document, const char *path)
{
    Jsonb *all = json_path_all(document, path);

    return JB_ROOT_COUNT(all) > 1 ? all : json_element(all, 0);
}

static Jsonb *
expected_value(const Field *field, Jsonb *payload)
{
    if (field->path == NULL)
        return field->source;
    return payload != NULL ? select_value(payload, field->path) : NULL;
}

/* "lines.0.sku" */
static Jsonb *
follow_dots(Jsonb *value, const char *path)
{
    for (const char *part = path; value != NULL; part++)
    {
        size_t length = strcspn(part, ".");

        if (json_is_array(value) && length > 0 && length < 9 &&
            strspn(part, "0123456789") == length)
            value = json_element(value, (uint32) strtoul(part, NULL, 10));
        else
            value = json_get_json(value, pnstrdup(part, length));
        part += length;
        if (*part == '\0')
            break;
    }
    return value;
}

static Jsonb *
actual_value(const Field *field, Jsonb *record)
{
    if (is_jsonpath(field->name))
        return select_value(record, field->name);

    Jsonb *value = json_get_json(record, field->name);

    return value != NULL ? value : follow_dots(record, field->name);
}

static void
put_cut_text(JsonBuilder *builder, const char *key, const char *text)
{
    int length = (int) strlen(text);
    int kept = pg_mbcliplen(text, length, MAX_EVIDENCE_VALUE_BYTES);

    json_put_text(builder, key, kept < length ? psprintf("%s...", pnstrdup(text, kept)) : text);
}

static void
put_side(JsonBuilder *builder, const char *side, Masker *masker, Jsonb *value, bool hidden)
{
    if (value == NULL)
        return;
    if (hidden)
    {
        json_put_text(builder, side, MASKED);
        return;
    }

    Jsonb *masked = masker_json(masker, NULL, value);
    JsonbValue root = json_root_value(masked);

    if (VARSIZE(masked) <= MAX_EVIDENCE_VALUE_BYTES)
        json_put_json(builder, side, masked);
    else if (root.type == jbvString)
        put_cut_text(builder, side, pnstrdup(root.val.string.val, root.val.string.len));
    else
        put_cut_text(builder, side, json_print(masked));
}

/* The field's name need not be the key that a redact path names, so ask without it too. */
static bool
is_hidden(Masker *masker, const Field *field, Jsonb *value)
{
    if (value == NULL)
        return false;

    JsonbValue root = json_root_value(value);

    return masker_hides(masker, field->name, &root) || masker_hides(masker, NULL, &root);
}

/* A near miss of a hidden value would give it away, so one hidden side hides both. */
static void
put_difference(JsonBuilder *builder, Masker *masker, const Field *field, Jsonb *expected,
               Jsonb *actual)
{
    bool hidden = is_hidden(masker, field, expected) || is_hidden(masker, field, actual);

    json_open_object(builder, NULL);
    put_cut_text(builder, "field", field->name);
    put_side(builder, "expected", masker, expected, hidden);
    put_side(builder, "actual", masker, actual, hidden);
    json_close_object(builder);
}

static Finding
match_record(const Step *step, Jsonb *payload, Jsonb *record, JsonBuilder *evidence)
{
    Masker *masker = NULL;
    int differences = 0;
    ListCell *cell;

    foreach (cell, fields_of(step->match))
    {
        const Field *field = lfirst(cell);
        Jsonb *expected = expected_value(field, payload);
        Jsonb *actual = actual_value(field, record);

        if (expected != NULL && json_equal(expected, actual))
            continue;
        if (differences++ == 0)
        {
            masker = masker_create(step->queue);
            masker_learn(masker, payload);
            masker_learn(masker, record);
            json_open_array(evidence, "fields");
        }
        if (differences <= MAX_EVIDENCE_FIELDS)
            put_difference(evidence, masker, field, expected, actual);
    }
    if (differences == 0)
        return FINDING_PROVED;
    json_close_array(evidence);
    if (differences > MAX_EVIDENCE_FIELDS)
        json_put_int(evidence, "more_fields", differences - MAX_EVIDENCE_FIELDS);
    return FINDING_DIFFERENT;
}

Finding
match_records(const Step *step, Jsonb *payload, Jsonb *records, Jsonb **evidence)
{
    Finding finding = FINDING_UNANSWERED;
    JsonBuilder builder = {0};

    json_open_object(&builder, NULL);
    if (records != NULL && json_is_array(records))
    {
        int64 count = JB_ROOT_COUNT(records);

        json_put_int(&builder, "records", count);
        if (count == 1)
            finding = match_record(step, payload, json_element(records, 0), &builder);
        else
        {
            finding = count == 0 ? FINDING_MISSING : FINDING_DOUBLED;
            json_put_int(&builder, "expected", 1);
            json_put_int(&builder, "actual", count);
        }
    }
    json_close_object(&builder);
    if (evidence != NULL)
        *evidence = json_finish(&builder);
    return finding;
}

void
match_check(Jsonb *match)
{
    ListCell *cell;

    if (match != NULL && !JB_ROOT_IS_OBJECT(match))
        refuse(ERRCODE_INVALID_PARAMETER_VALUE, MATCH_HINT, "match must be a JSON object");
    foreach (cell, fields_of(match))
    {
        const Field *field = lfirst(cell);

        if (is_jsonpath(field->name))
            json_path_check(field->name, MATCH_HINT);
        if (field->path != NULL)
            json_path_check(field->path, MATCH_HINT);
        else if (!JB_ROOT_IS_SCALAR(field->source))
            refuse(ERRCODE_INVALID_PARAMETER_VALUE,
                   "Name a nested field by its path, as in '{\"card.brand\": \"$.brand\"}'.",
                   "field \"%s\" of match is an object or an array", field->name);
    }
}

bool
match_differs(const Step *step, Jsonb *old_payload, Jsonb *new_payload)
{
    ListCell *cell;

    foreach (cell, fields_of(step->match))
        if (!json_equal(expected_value(lfirst(cell), old_payload),
                        expected_value(lfirst(cell), new_payload)))
            return true;
    return false;
}
