/* Getting the workers out of the way of statements that they would block or outlive. */
#ifndef DLQ_WORKER_STEP_ASIDE_H
#define DLQ_WORKER_STEP_ASIDE_H

#include "nodes/nodes.h"

/* For the utility hook. The workers stay away until the transaction ends. */
extern void step_aside_before(Node *statement);
extern void step_aside_after(Node *statement);

#endif
