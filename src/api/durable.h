/* A commit that the client will act on. */
#ifndef DLQ_API_DURABLE_H
#define DLQ_API_DURABLE_H

/* The client hears that this transaction committed only once it is as safe as the server allows. */
extern void durable_require(void);

#endif
