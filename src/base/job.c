/*
 * A job's effects, packed as a jsonb array in the column "progress". Each is an object without
 * its zero fields or, for a step done by its own transaction with no result, just the step's name.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "base/case.h"
#include "base/json.h"

static const char *const state_names[] = {"absent", "done", "unknown", "compensated", ""};
static const char *const proof_names[] = {"ack", "transaction", "ruling", ""};

const char *const case_state_names[] = {"open",      "held",   "replaying", "unverified",
                                        "divergent", "closed", ""};
const char *const verdict_names[] = {NULL,          "converged",  "acknowledged",
                                     "compensated", "no_effect",  "resolved",
                                     "divergent",   "incomplete", ""};

const char *
effect_state_name(EffectState state)
{
    return state_names[state];
}

const char *
proof_name(Proof proof)
{
    return proof_names[proof];
}

const char *
action_name(Action action)
{
    static const char *const names[] = {"run", "probe", "compensate"};
    return names[action];
}

int
name_lookup(const char *const *names, const char *name)
{
    for (int i = 0; name != NULL && (names[i] == NULL || names[i][0] != '\0'); i++)
        if (names[i] != NULL && strcmp(names[i], name) == 0)
            return i;
    return 0;
}

/* Most effects have only a step, a state and a proof. */
static bool
is_plain(const Effect *effect)
{
    return !effect->undoing && effect->generation == 0 && effect->payload_version == 0 &&
           effect->sent_at == 0 && effect->ended_at == 0 && effect->finding == FINDING_NONE &&
           effect->evidence == NULL && effect->result == NULL;
}

static Effect *
unpack_effect(JsonbValue *element)
{
    Effect *effect = palloc0(sizeof(Effect));

    if (element->type == jbvString)
    {
        effect->step = pnstrdup(element->val.string.val, element->val.string.len);
        effect->state = EFFECT_DONE;
        effect->proof = PROOF_TRANSACTION;
        return effect;
    }

    Jsonb *packed = JsonbValueToJsonb(element);
    effect->step = json_get_text(packed, "step");
    effect->state = name_lookup(state_names, json_get_text(packed, "state"));
    if (JB_ROOT_COUNT(packed) == 2)
        return effect;
    effect->proof = name_lookup(proof_names, json_get_text(packed, "proof"));
    effect->undoing = json_get(packed, "undoing") != NULL;
    effect->generation = (int32) json_get_int(packed, "generation");
    effect->payload_version = (int32) json_get_int(packed, "payload_version");
    effect->sent_at = json_get_int(packed, "sent_at");
    effect->ended_at = json_get_int(packed, "ended_at");
    effect->finding = finding_parse(json_get_text(packed, "finding"));
    effect->evidence = json_get_json(packed, "evidence");
    effect->result = json_get_json(packed, "result");
    return effect;
}

static void
put_unless_zero(JsonBuilder *builder, const char *key, int64 value)
{
    if (value != 0)
        json_put_int(builder, key, value);
}

static Jsonb *
pack_effects(List *effects)
{
    JsonBuilder builder = {0};
    ListCell *cell;

    json_open_array(&builder, NULL);
    foreach (cell, effects)
    {
        const Effect *effect = lfirst(cell);

        if (effect->state == EFFECT_DONE && effect->proof == PROOF_TRANSACTION && is_plain(effect))
        {
            json_put_text(&builder, NULL, effect->step);
            continue;
        }
        json_open_object(&builder, NULL);
        json_put_text(&builder, "step", effect->step);
        if (effect->proof != PROOF_ACK)
            json_put_text(&builder, "proof", proof_names[effect->proof]);
        json_put_text(&builder, "state", state_names[effect->state]);
        if (effect->undoing)
            json_put_bool(&builder, "undoing", true);
        put_unless_zero(&builder, "generation", effect->generation);
        put_unless_zero(&builder, "payload_version", effect->payload_version);
        put_unless_zero(&builder, "sent_at", effect->sent_at);
        put_unless_zero(&builder, "ended_at", effect->ended_at);
        json_put_text(&builder, "finding", finding_name(effect->finding));
        json_put_json(&builder, "evidence", effect->evidence);
        json_put_json(&builder, "result", effect->result);
        json_close_object(&builder);
    }
    json_close_array(&builder);
    return json_finish(&builder);
}

/* One-step jobs all pack to the same bytes, so the last such value is kept. */
static Jsonb *
pack_lone_effect(List *effects)
{
    static Effect last;
    static Jsonb *packed;
    const Effect *effect = linitial(effects);

    if (packed == NULL || last.state != effect->state || last.proof != effect->proof ||
        strcmp(last.step, effect->step) != 0)
    {
        Jsonb *fresh = pack_effects(effects);
        Size size = VARSIZE(fresh);
        char *kept = MemoryContextAlloc(TopMemoryContext, size + strlen(effect->step) + 1);

        if (packed != NULL)
            pfree(packed);
        packed = memcpy(kept, fresh, size);
        last = *effect;
        last.step = memcpy(kept + size, effect->step, strlen(effect->step) + 1);
    }
    return memcpy(palloc(VARSIZE(packed)), packed, VARSIZE(packed));
}

void
job_pack(Job *job)
{
    if (!job->unpacked)
        return;
    if (job->effects == NIL)
        job->progress = NULL;
    else if (list_length(job->effects) == 1 && is_plain(linitial(job->effects)))
        job->progress = pack_lone_effect(job->effects);
    else
        job->progress = pack_effects(job->effects);
}

List *
job_effects(Job *job)
{
    if (!job->unpacked && job->progress != NULL)
        for (uint32 i = 0; i < JB_ROOT_COUNT(job->progress); i++)
            job->effects =
                lappend(job->effects,
                        unpack_effect(getIthJsonbValueFromContainer(&job->progress->root, i)));
    job->unpacked = true;
    return job->effects;
}

Effect *
job_effect(Job *job, const char *step)
{
    ListCell *cell;

    foreach (cell, job_effects(job))
        if (strcmp(((Effect *) lfirst(cell))->step, step) == 0)
            return lfirst(cell);
    return NULL;
}

Effect *
job_add_effect(Job *job, const char *step)
{
    Effect *effect = job_effect(job, step);

    if (effect == NULL)
    {
        effect = palloc0(sizeof(Effect));
        effect->step = step;
        job->effects = lappend(job->effects, effect);
    }
    return effect;
}

int
job_count_effects(Job *job, EffectState state)
{
    ListCell *cell;
    int count = 0;

    foreach (cell, job_effects(job))
        count += ((Effect *) lfirst(cell))->state == state;
    return count;
}

bool
job_may_have_acted(Job *job)
{
    return job_count_effects(job, EFFECT_DONE) > 0 || job_count_effects(job, EFFECT_UNKNOWN) > 0;
}
