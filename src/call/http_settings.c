/* The settings that say where HTTP calls may go, and whom they trust. */
#include "postgres.h"

#include "utils/guc.h"

#include "call/http_internal.h"
#include "policy/address.h"

char *http_ca_file;

static char *allowed_networks_text;
static NetworkList allowed_networks;

static bool
check_networks(char **value, void **extra, GucSource source)
{
    NetworkList list;
    const char *bad = address_parse_networks(*value, &list);

    if (bad == NULL)
        return true;
    if (list.count == MAX_NETWORKS)
        GUC_check_errdetail("The list has more than %d networks.", MAX_NETWORKS);
    else
        GUC_check_errdetail("\"%.*s\" is not an IP address or a CIDR.", (int) strcspn(bad, ", "),
                            bad);
    GUC_check_errhint("Write a list such as '127.0.0.1, 10.0.0.0/8, fd00::/8'.");
    return false;
}

static void
assign_networks(const char *value, void *extra)
{
    address_parse_networks(value, &allowed_networks);
}

void
http_define_settings(void)
{
    DefineCustomStringVariable(
        "dlq.allowed_networks", "Private networks that HTTP steps may connect to.",
        "A list of CIDRs. Public addresses are always allowed.", &allowed_networks_text, "",
        PGC_SIGHUP, GUC_LIST_INPUT, check_networks, assign_networks, NULL);
    DefineCustomStringVariable("dlq.ca_file", "Certificate authorities that HTTPS steps trust.",
                               "A PEM file. If empty, the system's authorities are trusted.",
                               &http_ca_file, "", PGC_SIGHUP, 0, NULL, NULL, NULL);
}

bool
http_address_allowed(const char *address)
{
    Address parsed;
    return address_parse(address, &parsed) && address_is_allowed(&parsed, &allowed_networks);
}
