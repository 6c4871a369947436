/* Groups failures by cause. Signatures are stored, so a change here splits every open cause. */
#ifndef DLQ_POLICY_SIGNATURE_H
#define DLQ_POLICY_SIGNATURE_H

#include "base/outcome.h"

#define SIGNATURE_LEN 12

/* The message with "?" for its ids, numbers and quoted values. Names of database objects stay. */
extern char *signature_pattern(const char *message);

extern char *signature_of(const Step *step, const Failure *failure, const char *masked_message);

#endif
