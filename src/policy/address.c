/* Which addresses an HTTP step may connect to. */
#include "postgres.h"

#include <arpa/inet.h>

#include "policy/address.h"

#define IPV4_OFFSET 12
#define IPV4_PREFIX_BITS (8 * IPV4_OFFSET)
#define SEPARATORS ", \t\r\n"

/* clang-format off */
#define IPV4(a, b, c, bits) {{{[10] = 0xff, 0xff, a, b, c}}, IPV4_PREFIX_BITS + (bits)}
/* clang-format on */

static const Network all_ipv4 = IPV4(0, 0, 0, 0);
static const Network global_ipv6 = {{{0x20}}, 3};
static const Network nat64 = {{{0x00, 0x64, 0xff, 0x9b}}, 96};
static const Network six_to_four = {{{0x20, 0x02}}, 16};

/* The parts of all_ipv4 and global_ipv6 that are not on the public internet. */
static const Network reserved[] = {
    IPV4(0, 0, 0, 8),                 /* this host */
    IPV4(10, 0, 0, 8),                /* private */
    IPV4(100, 64, 0, 10),             /* carrier-grade NAT */
    IPV4(127, 0, 0, 8),               /* loopback */
    IPV4(169, 254, 0, 16),            /* link-local */
    IPV4(172, 16, 0, 12),             /* private */
    IPV4(192, 0, 0, 24),              /* protocol assignments */
    IPV4(192, 0, 2, 24),              /* documentation */
    IPV4(192, 88, 99, 24),            /* 6to4 relays */
    IPV4(192, 168, 0, 16),            /* private */
    IPV4(198, 18, 0, 15),             /* benchmarks */
    IPV4(198, 51, 100, 24),           /* documentation */
    IPV4(203, 0, 113, 24),            /* documentation */
    IPV4(224, 0, 0, 3),               /* multicast, future use, broadcast */
    {{{0x20, 0x01}}, 23},             /* protocol assignments, such as Teredo */
    {{{0x20, 0x01, 0x0d, 0xb8}}, 32}, /* documentation */
    {{{0x3f, 0xff}}, 20},             /* documentation */
};

static bool
network_holds(const Network *network, const Address *address)
{
    int whole = network->bits / 8;
    int rest = network->bits % 8;

    return memcmp(network->base.bytes, address->bytes, whole) == 0 &&
           (rest == 0 || (network->base.bytes[whole] ^ address->bytes[whole]) >> (8 - rest) == 0);
}

static bool
any_holds(const Network *networks, int count, const Address *address)
{
    /* A short IPv6 prefix, such as ::/0, says nothing about IPv4. */
    int least_bits = network_holds(&all_ipv4, address) ? IPV4_PREFIX_BITS : 0;

    for (int i = 0; i < count; i++)
        if (networks[i].bits >= least_bits && network_holds(&networks[i], address))
            return true;
    return false;
}

bool
address_parse(const char *source, Address *address)
{
    *address = all_ipv4.base;
    return inet_pton(AF_INET, source, address->bytes + IPV4_OFFSET) == 1 ||
           inet_pton(AF_INET6, source, address->bytes) == 1;
}

static bool
parse_network(const char *source, size_t length, Network *network)
{
    char entry[INET6_ADDRSTRLEN + sizeof("/128")];

    if (length >= sizeof(entry))
        return false;
    strlcpy(entry, source, length + 1);

    char *slash = strchr(entry, '/');
    network->bits = 8 * ADDRESS_BYTES;
    if (slash != NULL)
    {
        size_t digits = strspn(slash + 1, "0123456789");
        if (digits < 1 || digits > 3 || slash[1 + digits] != '\0')
            return false;
        *slash = '\0';
        network->bits = (int) strtol(slash + 1, NULL, 10);
        if (strchr(entry, ':') == NULL)
            network->bits += IPV4_PREFIX_BITS;
    }
    return network->bits <= 8 * ADDRESS_BYTES && address_parse(entry, &network->base);
}

const char *
address_parse_networks(const char *source, NetworkList *list)
{
    list->count = 0;
    for (source += strspn(source, SEPARATORS); *source; source += strspn(source, SEPARATORS))
    {
        size_t length = strcspn(source, SEPARATORS);

        if (list->count == MAX_NETWORKS ||
            !parse_network(source, length, &list->items[list->count]))
            return source;
        list->count++;
        source += length;
    }
    return NULL;
}

/* Where a packet ends up: a gateway forwards some IPv6 addresses to the IPv4 address inside. */
static Address
final_address(const Address *address)
{
    Address inner = all_ipv4.base;

    if (network_holds(&nat64, address))
        memcpy(inner.bytes + IPV4_OFFSET, address->bytes + IPV4_OFFSET, 4);
    else if (network_holds(&six_to_four, address))
        memcpy(inner.bytes + IPV4_OFFSET, address->bytes + 2, 4);
    else
        return *address;
    return inner;
}

bool
address_is_allowed(const Address *address, const NetworkList *allowed)
{
    Address final = final_address(address);

    if (any_holds(allowed->items, allowed->count, &final))
        return true;
    return (network_holds(&all_ipv4, &final) || network_holds(&global_ipv6, &final)) &&
           !any_holds(reserved, lengthof(reserved), &final);
}
