/* requirements_add_rare_keys(). A job can first fail for good weeks after its service was observed.
 */
#include "audit/learn/requirements.h"
#include "policy/decide/cover.h"

enum {
    SIGNS = 2,
    MAX_RARE = 5,
    USING = PERMISSION_VIEW | PERMISSION_READ | PERMISSION_WRITE,
    /* Destroying and scripts are learned only where they were seen. */
    CARRIED_OVER = USING | PERMISSION_UNMASKED | NEED_REASON,
};

/* A service that uses keys of all its signs in one database, and writes to some, is taken to run
 * the framework. It may then read and write the rare keys, or do on the rare channels what it did
 * on the signs. */
static const struct layout {
    const char *framework;
    const char *signs[SIGNS];
    const char *rare[MAX_RARE + 1];
    bool of_channels;
} LAYOUTS[] = {
    {"Sidekiq", {"queue:*", "queues"}, {"schedule"}, false},
    {"Sidekiq",
     {"queue:*", "stat:processed*"},
     {"retry", "dead", "schedule", "queues", "stat:failed*"},
     false},
    {"RQ",
     {"rq:job:*", "rq:queue:*"},
     {"rq:failed:*", "rq:deferred:*", "rq:scheduled:*", "rq:canceled:*"},
     false},
    {"Celery",
     {"_kombu.binding.*", "unacked*"},
     {"unacked", "unacked_index", "unacked_mutex"},
     false},
    {"Celery",
     {"_kombu.binding.*", "celery-task-meta-*"},
     {"celery-taskset-meta-*", "chord-unlock-*"},
     false},
    {"Celery", {"/*.celeryev/worker.online"}, {"/*.celeryev/*"}, true},
    {"Celery", {"/*.celeryev/worker.heartbeat"}, {"/*.celeryev/*"}, true},
};

/* A profile's requirements in one database. */
struct database {
    struct requirements *requirements;
    const struct policy *policy;
    struct profile *profile;
    const struct requirement *first;
};

struct tally {
    const struct requirement *like; /* its connection, database and kind of name are counted */
    struct pattern *glob;
    bool covering; /* it asks of the requirements that cover the glob, not of those within it */
    unsigned missing;
};

static void add_needs(void *context, struct slice name, void *value)
{
    (void)name;
    struct tally *tally = context;
    const struct requirement *requirement = value;
    if (requirement->channel != tally->like->channel || !requirement->shape.data ||
        requirement->database != tally->like->database ||
        strcmp(requirement->connection, tally->like->connection) != 0)
        return;
    struct pattern *shape = pattern_new_glob(requirement->shape, 0);
    if (tally->covering ? pattern_covers(shape, tally->glob)
                        : !requirement->framework && pattern_covers(tally->glob, shape))
        tally->missing |= requirement->missing;
    pattern_free(shape);
}

static unsigned needs_on(struct profile *profile, const struct requirement *like, bool covering)
{
    struct tally tally = {like, pattern_new_glob(like->shape, 0), covering, 0};
    map_each(&profile->requirements, add_needs, &tally);
    pattern_free(tally.glob);
    return tally.missing & CARRIED_OVER;
}

/* Most of these keys are sorted sets, and under a mask even ZADD needs it lifted. */
static bool is_masked(const struct database *database, const char *glob)
{
    const struct policy *policy = database->policy;
    const struct connection *connection =
        policy ? policy_find_connection(policy, slice_of(database->first->connection)) : NULL;
    return connection && cover_may_reach_glob(policy, connection, slice_of(glob), false);
}

static void add_layout(const struct database *database, const struct layout *layout)
{
    struct requirement like = {.connection = database->first->connection,
                               .database = database->first->database,
                               .channel = layout->of_channels,
                               .framework = layout->framework};
    unsigned missing = 0;
    for (size_t i = 0; i < SIGNS && layout->signs[i]; i++) {
        like.shape = slice_of(layout->signs[i]);
        unsigned needs = needs_on(database->profile, &like, false);
        if (!needs)
            return;
        missing |= needs;
    }
    for (const char *const *key = layout->rare; *key && (missing & PERMISSION_WRITE); key++) {
        like.shape = slice_of(*key);
        unsigned wanted = missing;
        if (!layout->of_channels)
            wanted |= USING | (is_masked(database, *key) ? PERMISSION_UNMASKED : 0);
        if (wanted & ~needs_on(database->profile, &like, true))
            requirements_at(database->requirements, database->profile, &like)->missing |= wanted;
    }
}

static void note_database(void *firsts, struct slice name, void *value)
{
    (void)name;
    const struct requirement *requirement = value;
    struct buffer place = {0};
    buffer_format(&place, "%s\n%d", requirement->connection, requirement->database);
    if (!map_get(firsts, buffer_slice(&place)))
        map_put(firsts, buffer_slice(&place), value);
    buffer_free(&place);
}

static void add_to_database(void *context, struct slice name, void *first)
{
    (void)name;
    struct database *database = context;
    database->first = first;
    for (size_t i = 0; i < COUNT_OF(LAYOUTS); i++)
        add_layout(database, &LAYOUTS[i]);
}

static void add_to_profile(void *context, struct slice name, void *profile)
{
    (void)name;
    struct database *database = context;
    database->profile = profile;
    struct map firsts = {0};
    map_each(&database->profile->requirements, note_database, &firsts);
    map_each(&firsts, add_to_database, database);
    map_clear(&firsts, NULL);
}

void requirements_add_rare_keys(struct requirements *requirements, const struct policy *policy)
{
    map_each(&requirements->profiles, add_to_profile,
             &(struct database){.requirements = requirements, .policy = policy});
}
