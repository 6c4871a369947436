/* A failure in one line. */
#include "postgres.h"

#include "policy/classify.h"
#include "policy/explain.h"
#include "policy/mask.h"

char *
explain_failure(const Intent *intent, const Failure *failure)
{
    Masker *masker = masker_create(intent->step->queue);
    char *line = psprintf("%s: %s", class_name(failure->error_class), failure->message);

    masker_learn(masker, intent->payload);
    masker_learn(masker, intent->headers);
    masker_learn(masker, intent->results);
    return masker_text(masker, failure->detail ? psprintf("%s. %s", line, failure->detail) : line);
}
