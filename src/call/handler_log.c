/*
 * A function's errors are caught and masked, but its warnings, and a report that ends the worker,
 * go straight to the server log. They may quote the payload, and so may their context.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "base/compat.h"
#include "call/handler_log.h"
#include "policy/explain.h"

const Intent *handler_log_intent;

static emit_log_hook_type next_emit_log;

static void
mask_report(ErrorData *report, Masker *masker)
{
    char **texts[] = {&report->message, &report->detail,  &report->detail_log,
                      &report->hint,    &report->context, &report->internalquery};

    for (size_t i = 0; i < lengthof(texts); i++)
        *texts[i] = masker_text(masker, *texts[i]);
    report->internalpos = 0;
}

static void
on_report(ErrorData *report)
{
    const Intent *intent = handler_log_intent;

    /* Under dlq_run, the reports are the caller's own. */
    if (intent != NULL && IsBackgroundWorker)
    {
        /* Cleared meanwhile, so that a failure in here cannot recurse. */
        handler_log_intent = NULL;
        HOLD_INTERRUPTS();
        mask_report(report, explain_masker(intent));
        RESUME_INTERRUPTS();
        handler_log_intent = intent;
    }
    if (next_emit_log != NULL)
        next_emit_log(report);
}

void
handler_log_install(void)
{
    next_emit_log = emit_log_hook;
    emit_log_hook = on_report;
}
