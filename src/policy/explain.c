/* A failure in one line. */
#include "postgres.h"

#include "policy/classify.h"
#include "policy/explain.h"

Masker *
explain_masker(const Intent *intent)
{
    Masker *masker = masker_create(intent->step->queue);

    masker_learn(masker, intent->payload);
    masker_learn(masker, intent->headers);
    masker_learn(masker, intent->results);
    return masker;
}

char *
explain_failure(const Intent *intent, const Failure *failure)
{
    char *line = psprintf("%s: %s", class_name(failure->error_class), failure->message);

    return masker_text(explain_masker(intent),
                       failure->detail ? psprintf("%s. %s", line, failure->detail) : line);
}
