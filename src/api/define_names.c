/* The names of queues, steps and roles in definitions. */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/varlena.h"

#include "api/define.h"
#include "api/rights.h"
#include "base/compat.h"
#include "policy/ascii.h"
#include "store/config.h"

void
define_check_name(const char *kind, const char *name)
{
    if (strlen(name) > MAX_NAME_BYTES)
        refuse(ERRCODE_PROGRAM_LIMIT_EXCEEDED, "Choose a shorter name.",
               "a %s's name cannot be longer than %d bytes", kind, MAX_NAME_BYTES);

    const char *trimmed = ascii_trim(name);
    if (*trimmed == '\0')
        refuse(ERRCODE_INVALID_PARAMETER_VALUE, "Give it a name such as 'orders'.",
               "a %s's name cannot be blank", kind);
    for (const char *c = trimmed; *c != '\0'; c++)
        if ((unsigned char) *c < ' ' || *c == '\x7f')
            refuse(ERRCODE_INVALID_PARAMETER_VALUE, "Write it on one line, without tabs.",
                   "a %s's name cannot hold a control character", kind);
    if (strcmp(trimmed, name) != 0)
        refuse(ERRCODE_INVALID_PARAMETER_VALUE, psprintf("Write %s.", quote_literal_cstr(trimmed)),
               "a %s's name cannot start or end with white space", kind);
}

/* The exact name, as current_user gives it, or else the name as SQL would read it. */
Oid
define_role(const char *name, bool public_ok)
{
    Oid role = get_role_oid(name, true);
    List *words;

    if (OidIsValid(role))
        return role;
    if (SplitIdentifierString(pstrdup(name), ',', &words) && list_length(words) == 1)
    {
        if (public_ok && strcmp(linitial(words), "public") == 0)
            return InvalidOid;
        role = get_role_oid(linitial(words), true);
    }
    if (!OidIsValid(role))
        refuse(ERRCODE_UNDEFINED_OBJECT, "Name one role from pg_roles, or CREATE ROLE first.",
               "role \"%s\" does not exist", name);
    return role;
}

void
define_require_member(Oid role, const char *purpose)
{
    if (member_can_set_role(GetUserId(), role))
        return;

    const char *name = GetUserNameFromId(role, true);
    if (name == NULL)
        refuse(ERRCODE_INSUFFICIENT_PRIVILEGE,
               "A superuser can name a new one with dlq_define_queue(queue, owner => role).",
               "permission denied: the queue's owner has been dropped");
    refuse(ERRCODE_INSUFFICIENT_PRIVILEGE,
           psprintf("Run this as that role, or have it granted: GRANT %s TO %s.",
                    quote_identifier(name),
                    quote_identifier(GetUserNameFromId(GetUserId(), false))),
           "permission denied: only a member of role \"%s\" can %s", name, purpose);
}

const Queue *
define_lock_queue(const char *name)
{
    /* Checked before, so that a stranger waits for no lock, and after, as the wait may be long. */
    rights_queue(name, POWER_DEFINE);
    PreventCommandIfReadOnly("a dlq definition");
    config_lock_name(name);
    return rights_queue(name, POWER_DEFINE);
}
