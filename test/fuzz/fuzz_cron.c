/* Input: a schedule, then | and bytes that choose a zone and a moment. */
#include "postgres.h"

#include "common/hashfn.h"

#include "fuzz.h"
#include "policy/cron.h"

void
fuzz_cron(const char *input)
{
    static const char *const zones[] = {"UTC", "America/Havana", "Europe/Dublin",
                                        "Australia/Lord_Howe", "Pacific/Apia"};
    const Cron *cron = cron_parse(fuzz_part(&input));
    uint64 choice = hash_bytes_extended((const unsigned char *) input, (int) strlen(input), 0);
    pg_tz *zone = pg_tzset(zones[choice % lengthof(zones)]);

    /* Within 36 years of 2000, or anywhere in time. */
    TimestampTz after = (int64) choice / (choice % 7 != 0 ? 8192 : 1);

    if (!IS_VALID_TIMESTAMP(after))
        return;

    TimestampTz run = cron_next(cron, zone, after);

    require(run > after);
    if (run == DT_NOEND)
        return;
    require(cron_next(cron, zone, run - 1) == run);
    require(cron_next(cron, zone, after + (run - after) / 2) == run);
    require(cron_next(cron, zone, run) > run);
}
