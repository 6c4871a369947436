/* Compares the records that a probe found with the payload that was sent. */
#ifndef DLQ_POLICY_MATCH_H
#define DLQ_POLICY_MATCH_H

#include "base/definition.h"
#include "base/finding.h"

/*
 * Anything but an array of records is FINDING_UNANSWERED. Unless evidence is NULL, it is set to a
 * small, masked object. That lists the fields that differ, and leaves out a side with no value.
 */
extern Finding match_records(const Step *step, Jsonb *payload, Jsonb *records, Jsonb **evidence);

/* Refuses what cannot be a step's match. */
extern void match_check(Jsonb *match);

/* Would the two payloads expect different records? */
extern bool match_differs(const Step *step, Jsonb *old_payload, Jsonb *new_payload);

#endif
