/* Comparing the library's version with the extension's. */
#include "postgres.h"

#include "utils/guc.h"

#include "store/config.h"
#include "store/query.h"
#include "store/version.h"

static char *library_version;

void
version_define_settings(void)
{
    DefineCustomStringVariable("dlq.library_version", "Shows the version of the loaded library.",
                               NULL, &library_version, DLQ_VERSION, PGC_INTERNAL,
                               GUC_NOT_IN_SAMPLE | GUC_DISALLOW_IN_FILE, NULL, NULL, NULL);
}

void
version_require(void)
{
    /* Only a match is remembered: no script installs another version than the library's. */
    static uint64 matched_in;
    uint64 epoch = config_epoch();

    if (likely(matched_in == epoch))
        return;

    Rows other = query("SELECT extversion, current_database()::text FROM pg_extension "
                       "WHERE extname = 'dlq' AND extversion <> '" DLQ_VERSION "'",
                       "");
    if (other.count > 0)
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("database \"%s\" has version %s of dlq, but the library is version %s",
                       rows_string(&other, 0, 1), rows_string(&other, 0, 0), DLQ_VERSION),
                errdetail("Jobs can be enqueued, but none runs until the two agree."),
                errhint("Run ALTER EXTENSION dlq UPDATE in that database. If its version is the "
                        "newer one, install that version and restart the server."));
    matched_in = epoch;
}
