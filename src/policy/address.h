/* Which addresses an HTTP step may connect to. Nothing here allocates or raises. */
#ifndef DLQ_POLICY_ADDRESS_H
#define DLQ_POLICY_ADDRESS_H

#define ADDRESS_BYTES 16
#define MAX_NETWORKS 256

/* An IPv6 address, or an IPv4 address in its mapped form, ::ffff:a.b.c.d. */
typedef struct Address
{
    uint8 bytes[ADDRESS_BYTES];
} Address;

typedef struct Network
{
    Address base;
    int bits; /* of all 128 */
} Network;

typedef struct NetworkList
{
    int count;
    Network items[MAX_NETWORKS];
} NetworkList;

extern bool address_parse(const char *source, Address *address);

/*
 * Reads CIDRs and single addresses, apart by commas or spaces. Returns NULL, or where the first
 * bad entry starts; list->count is MAX_NETWORKS if that entry was one too many.
 */
extern const char *address_parse_networks(const char *source, NetworkList *list);

/* True for a public address, and for any other that one of the networks holds. */
extern bool address_is_allowed(const Address *address, const NetworkList *allowed);

#endif
