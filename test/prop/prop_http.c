/* SQL wrappers for templates, forms and address rules. */
#include "postgres.h"

#include "base/json.h"
#include "policy/address.h"
#include "policy/form.h"
#include "policy/template.h"
#include "prop.h"

static const char *
secret_named(const char *name, void *arg)
{
    return psprintf("secret/of:%s", name);
}

/* The argument serves as the payload and as the results. NULL only checks the template. */
static TemplateValues *
values_from(FunctionCallInfo fcinfo, int argument)
{
    static Intent intent;
    static TemplateValues values = {.intent = &intent, .secret = secret_named};

    intent.payload = intent.results = prop_json(fcinfo, argument);
    return intent.payload != NULL ? &values : NULL;
}

PROP_FUNCTION(prop_render)
{
    const char *name = prop_text(fcinfo, 0);
    TemplatePlace place = strcmp(name, "url") == 0      ? PLACE_URL
                          : strcmp(name, "header") == 0 ? PLACE_HEADER
                                                        : PLACE_TEXT;

    return prop_return_text(fcinfo,
                            template_render(prop_text(fcinfo, 1), place, values_from(fcinfo, 2)));
}

PROP_FUNCTION(prop_render_json)
{
    return prop_return_json(fcinfo,
                            template_render_json(prop_json(fcinfo, 0), values_from(fcinfo, 1)));
}

PROP_FUNCTION(prop_form)
{
    return prop_return_text(fcinfo, form_encode(prop_json(fcinfo, 0)));
}

PROP_FUNCTION(prop_address)
{
    NetworkList networks;
    Address address;
    const char *bad = address_parse_networks(prop_text(fcinfo, 1), &networks);

    if (bad != NULL)
        return prop_return_text(fcinfo, psprintf("bad at %s", bad));
    if (!address_parse(prop_text(fcinfo, 0), &address))
        return prop_return_text(fcinfo, "no address");
    return prop_return_text(fcinfo, address_is_allowed(&address, &networks) ? "yes" : "no");
}
