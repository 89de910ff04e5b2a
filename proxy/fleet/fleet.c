/* The link to the store, and the rounds on it. */
#include <stdio.h>
#include <stdlib.h>

#include "audit/stamp.h"
#include "proxy/config/version.h"
#include "proxy/fleet/fleet_state.h"
#include "proxy/upstream/topology/watcher.h"

enum {
    PAUSE_MS = 100,
    HURRIED_PAUSE_MS = 5,
    HURRY_FOR_MS = 100,
    LISTEN_FOR_MS = 200, /* before joining: time for the others to mend what the store has lost */
    JOIN_WITHIN_MS = 3000,
    REJOIN_WITHIN_MS = 2700, /* from the start of a handover, for which newcomers wait */
    LEAST_JOIN_MS = 500,
    LEAVE_WITHIN_MS = 500,
};

static int64_t now_ms(const struct fleet *fleet)
{
    return fleet->settings.loop->now_ms;
}

static void tell_workers(const struct fleet *fleet)
{
    fleet->settings.on_news(fleet->settings.context);
}

static bool is_hurried(const struct fleet *fleet)
{
    return !fleet->joined || mirror_is_awaited(&fleet->mirror, now_ms(fleet)) ||
           now_ms(fleet) < fleet->hurry_until_ms;
}

static void join(struct fleet *fleet)
{
    fleet->joined = true;
    tell_workers(fleet);
    fleet->settings.on_join(fleet->settings.context);
}

/* ---- A round. */

static void aim(struct poller *poller, struct link_settings *settings)
{
    struct fleet *fleet = OWNER_OF(poller, struct fleet, poller);
    settings->tls = fleet->store_config->store_tls;
    fleet->searching =
        id_poller_aim(&fleet->store_config->policy->fleet.store, &fleet->servers.topology,
                      &fleet->master, &fleet->endpoint, settings) == ROUTE_PENDING;
}

/* False until each governed server has been asked. */
static bool list_governed(const struct fleet *fleet, struct buffer *ids)
{
    bool tried = true;
    for (size_t i = 0; i < fleet->id_poller_count; i++) {
        buffer_format(ids, "%s ", fleet->id_pollers[i].id);
        tried = tried && fleet->id_pollers[i].tried;
    }
    return tried;
}

static void send_round(struct fleet *fleet, struct slice governed)
{
    struct buffer freezes = {0}, spending = {0}, sealed = {0}, manifest = {0};
    int64_t wall_ms = stamp_clock_ms(CLOCK_REALTIME);
    fleet->card.beat = wall_ms > fleet->card.beat ? wall_ms : fleet->card.beat + 1;
    saving_continue(fleet);
    struct card card = fleet->card;
    card.serial = fleet->mirror.saved_serial;
    fleet->leaving_sent = fleet->leave_by_ms != 0;
    card.left = fleet->leaving_sent && !fleet->keeps_place;
    if (!card.left)
        freezes_describe(fleet, &freezes);
    card.freezes = buffer_slice(&freezes);
    spending_encode_news(fleet->settings.spending, fleet->settings.loop->wall_time, &spending);
    card.spending = buffer_slice(&spending);
    card_seal(&card, slice_of(fleet->run), fleet->key, &sealed);

    fleet->rounds_begun++;
    round_begin(&fleet->round, &(struct round_opening){
                                   .known = fleet->mirror.position,
                                   .ends_epoch = fleet->mirror.manifest_state == MANIFEST_BROKEN,
                                   .manifest_field = fleet->manifest_field,
                                   .known_manifest = buffer_slice(&fleet->mirror.manifest),
                                   .run = fleet->run,
                                   .card = buffer_slice(&sealed),
                                   .governed = governed,
                               });
    members_plan(&fleet->members, &fleet->round);
    freezes_plan(fleet);
    mirror_plan(&fleet->mirror, &fleet->round, &manifest,
                audit_writer_durable(fleet->settings.audit), now_ms(fleet));
    round_send(&fleet->round, buffer_slice(&manifest), fleet->poller.link);
    buffer_free(&freezes);
    buffer_free(&spending);
    buffer_free(&sealed);
    buffer_free(&manifest);
}

static void ask(struct poller *poller)
{
    struct fleet *fleet = OWNER_OF(poller, struct fleet, poller);
    struct buffer governed = {0};
    if (list_governed(fleet, &governed) || fleet->ledger.store_up)
        send_round(fleet, buffer_slice(&governed));
    else
        poller_rest(poller, false);
    buffer_free(&governed);
}

/* The caller holds the lock. */
static void note_contact(struct fleet *fleet, const struct snapshot *snapshot)
{
    const char *epoch = fleet->mirror.position.epoch;
    bool is_new = strcmp(epoch, snapshot->position.epoch) != 0;
    if (!fleet->ledger.store_up)
        log_line(LOG_LEVEL_INFO, "fleet: %s has reached the store at %s", fleet->card.name,
                 fleet->endpoint.text);
    if (is_new && epoch[0] && log_ration_take(&fleet->log_ration, now_ms(fleet)))
        log_line(
            LOG_LEVEL_WARNING,
            "fleet: the store has restarted, failed over, or been emptied, edited or rolled back. "
            "Freezes hold; tokens and approvals must be asked for again");
    fleet->gauges.epochs += is_new && epoch[0];

    bool had_gap = !fleet->ledger.store_up || now_ms(fleet) - fleet->last_read_ms > SETTLE_MS;
    if (had_gap || is_new)
        fleet->steady_since_ms = now_ms(fleet);
    fleet->last_read_ms = now_ms(fleet);
    fleet->trouble.text[0] = '\0';
}

/* Each card is merged once, even that of a proxy which has left. */
static void merge_spending(struct fleet *fleet)
{
    for (size_t i = 0; i < fleet->members.count; i++) {
        struct card *card = &fleet->members.items[i].card;
        spending_merge(fleet->settings.spending, card->spending, fleet->settings.loop->wall_time);
        card->spending = SLICE_ABSENT;
    }
}

/* While a place was kept no freeze could be confirmed, so the store cannot have lost one that this
 * proxy lacks. */
static bool has_heard_enough(const struct fleet *fleet, const struct snapshot *snapshot)
{
    return fleet->took_place || (snapshot->epoch_age_ms >= SETTLE_MS &&
                                 now_ms(fleet) - fleet->steady_since_ms >= LISTEN_FOR_MS);
}

static void take_snapshot(struct fleet *fleet, const struct snapshot *snapshot)
{
    bool has_waiters = is_hurried(fleet);
    unsigned roles_before = approvals_roles_version(fleet->settings.approvals);
    buffer_truncate(&fleet->stored_freezes, 0);
    buffer_append(&fleet->stored_freezes, snapshot->freezes);

    pthread_mutex_lock(&fleet->lock);
    note_contact(fleet, snapshot);
    members_update(&fleet->members, snapshot, audit_writer_durable(fleet->settings.audit),
                   now_ms(fleet));
    /* The earlier run's last card may be later than this run's start, if the clock was set back. */
    if (!fleet->last_round_read && fleet->earlier_run[0])
        members_end_run(&fleet->members, fleet->earlier_run, 0);
    bool freeze_changed = freezes_update(fleet);
    membership_update_gauges(fleet);
    merge_spending(fleet);
    pthread_mutex_unlock(&fleet->lock);

    mirror_update(&fleet->mirror, snapshot, now_ms(fleet));
    if (!fleet->ledger.store_up)
        fleet->settings.on_contact(fleet->settings.context);
    fleet->ledger.store_up = true; /* only now, as workers then trust what is in memory */
    saving_continue(fleet);
    mirror_report(&fleet->mirror, membership_spread_serial(fleet), now_ms(fleet));
    fleet->last_round_read = fleet->rounds_begun;
    fleet->left = fleet->leaving_sent;

    /* Another proxy may be waiting to read on this one's card that it has the news. */
    if (freeze_changed || snapshot->entries.data)
        fleet->hurry_until_ms = now_ms(fleet) + HURRY_FOR_MS;
    if (freeze_changed)
        fleet->settings.on_freeze(fleet->settings.context);
    if (has_waiters || roles_before != approvals_roles_version(fleet->settings.approvals))
        tell_workers(fleet);
    if (!fleet->joined && has_heard_enough(fleet, snapshot))
        join(fleet);
}

static bool is_at_master(struct fleet *fleet)
{
    struct node_address master;
    return !fleet->watcher ||
           (topology_route(&fleet->servers.topology, 0, &master) == ROUTE_FOUND &&
            strcmp(master.text, fleet->master.text) == 0);
}

static void take_reply(struct call *call, struct slice reply)
{
    struct fleet *fleet = OWNER_OF(call, struct fleet, round.call);
    struct snapshot snapshot;
    struct error error;
    if (!round_read_reply(reply, &snapshot, &error)) {
        link_fail(fleet->poller.link, error.text);
        return;
    }
    take_snapshot(fleet, &snapshot);
    poller_rest(&fleet->poller, !is_at_master(fleet));
}

static bool on_failure(struct poller *poller, const char *why)
{
    struct fleet *fleet = OWNER_OF(poller, struct fleet, poller);
    saving_continue(fleet);
    if (fleet->searching)
        return false;
    if (strcmp(fleet->trouble.text, why) != 0)
        log_line(LOG_LEVEL_ERROR,
                 "fleet: the store is out, so freezes do not spread, and tokens and approvals "
                 "are refused: %s",
                 why);
    pthread_mutex_lock(&fleet->lock);
    fleet->gauges.outages += !fleet->trouble.text[0];
    fleet->ledger.store_up = false;
    pthread_mutex_unlock(&fleet->lock);
    error_set(&fleet->trouble, "%s", why);
    mirror_fail(&fleet->mirror, now_ms(fleet));
    tell_workers(fleet);
    return false;
}

static int64_t pause_ms(struct poller *poller)
{
    struct fleet *fleet = OWNER_OF(poller, struct fleet, poller);
    return poller->link && is_hurried(fleet) ? HURRIED_PAUSE_MS : PAUSE_MS;
}

static int64_t join_deadline(const struct fleet *fleet)
{
    if (!fleet->settings.handover_ms)
        return fleet->started_ms + JOIN_WITHIN_MS;
    int64_t due_ms = fleet->settings.handover_ms + REJOIN_WITHIN_MS;
    int64_t least_ms = fleet->started_ms + LEAST_JOIN_MS;
    return due_ms > least_ms ? due_ms : least_ms;
}

/* It runs at each nudge of the main loop, and at its deadlines. */
static void do_chores(struct task *task)
{
    struct fleet *fleet = OWNER_OF(task, struct fleet, chores);
    if (!fleet->joined && now_ms(fleet) >= join_deadline(fleet)) {
        if (!fleet->ledger.store_up)
            log_line(LOG_LEVEL_WARNING, "fleet: the store has not answered within 3 s; serving "
                                        "with the freezes on this proxy's disk until it does");
        join(fleet);
    }
    if (fleet->ledger.store_up) {
        poller_ask_in(&fleet->poller, 0);
    } else {
        mirror_fail(&fleet->mirror, now_ms(fleet));
        tell_workers(fleet);
    }
    alarm_set(&fleet->alarm, fleet->joined ? 0 : join_deadline(fleet));
    loop_park(fleet->settings.loop, task);
}

/* ---- Its life. */

static void deliver(void *context, const struct ledger_entry *entry)
{
    const struct fleet *fleet = context;
    if (slice_starts_with(slice_of(entry->id.text), SLICE("rt_")))
        tokens_adopt(fleet->settings.tokens, entry);
    else if (slice_starts_with(slice_of(entry->id.text), SLICE("ap_")))
        approvals_adopt(fleet->settings.approvals, entry);
}

struct fleet *fleet_new(const struct fleet_settings *settings)
{
    static const struct call_class round_class = {.on_reply = take_reply};
    struct fleet *fleet = memory_new(1, sizeof *fleet);
    struct slice key = slice_copy(settings->policy->fleet.key);
    *fleet = (struct fleet){
        .settings = *settings,
        .key = key,
        .card.version = VERSION,
        .ledger = {.loop = settings->loop, .salt = key, .lock = PTHREAD_MUTEX_INITIALIZER},
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .members.key = key,
        .round.call.class = &round_class,
        .mirror = {.ledger = &fleet->ledger, .key = key, .deliver = deliver, .context = fleet},
        .chores.run = do_chores,
        .alarm = {.loop = settings->loop, .task = &fleet->chores},
        .started_ms = loop_monotonic_ms(),
    };
    snprintf(fleet->card.name, sizeof fleet->card.name, "%s", settings->policy->fleet.name);
    manifest_field(key, fleet->manifest_field);
    saving_begin(fleet);
    servers_init(&fleet->servers, "fleet.store");
    tokens_share(settings->tokens, &fleet->ledger);
    approvals_share(settings->approvals, &fleet->ledger);
    loop_schedule(settings->loop, &fleet->chores);
    return fleet;
}

void fleet_add_connection(struct fleet *fleet, const char *name, struct freeze *freeze,
                          struct servers *servers)
{
    struct shared_freeze *shared = memory_new(1, sizeof *shared);
    *shared = (struct shared_freeze){.connection = name, .freeze = freeze, .servers = servers};
    pthread_mutex_lock(&fleet->lock);
    map_put(&fleet->freezes, slice_of(name), shared);
    pthread_mutex_unlock(&fleet->lock);
}

static void stop_id_pollers(struct fleet *fleet)
{
    for (size_t i = 0; i < fleet->id_poller_count; i++)
        poller_stop(&fleet->id_pollers[i].poller);
    free(fleet->id_pollers);
    fleet->id_poller_count = 0;
    config_release(fleet->config);
}

static void start_id_pollers(struct fleet *fleet, struct config *config)
{
    const struct policy *policy = config->policy;
    fleet->config = config_retain(config);
    fleet->id_pollers = memory_new(policy->connection_count, sizeof *fleet->id_pollers);
    for (size_t i = 0; i < policy->connection_count; i++) {
        const struct connection *connection = &policy->connections[i];
        struct shared_freeze *shared = map_get(&fleet->freezes, slice_of(connection->name));
        if (connection->upstream.kind != UPSTREAM_CLUSTER)
            id_poller_start(&fleet->id_pollers[fleet->id_poller_count++], fleet->settings.loop,
                            config, connection, &shared->servers->topology);
    }
}

static void on_new_master(void *context)
{
    poller_ask_in(&((struct fleet *)context)->poller, 0);
}

/* A link to the same store stays, so that a reload fails no change that is on its way. */
static void use_store(struct fleet *fleet, struct config *config)
{
    static const struct poller_class poller_class = {aim, ask, on_failure, pause_ms};
    const struct upstream *store = &config->policy->fleet.store;
    struct config *earlier = fleet->store_config;
    if (fleet->watcher)
        watcher_stop(fleet->watcher);
    if (!earlier || !upstream_same_servers(&earlier->policy->fleet.store, store)) {
        if (earlier)
            poller_stop(&fleet->poller);
        fleet->ledger.store_up = false;
        mirror_fail(&fleet->mirror, now_ms(fleet));
        topology_reset(&fleet->servers.topology);
        poller_start(&fleet->poller, fleet->settings.loop, &poller_class);
    }
    fleet->store_config = config_retain(config);
    config_release(earlier);
    fleet->watcher = store->kind == UPSTREAM_SENTINEL
                         ? watcher_start(fleet->settings.loop, &fleet->servers, config, NULL,
                                         on_new_master, fleet)
                         : NULL;
    if (!fleet->watcher)
        fleet->endpoint = store->endpoints[0];
}

void fleet_use_config(struct fleet *fleet, struct config *config)
{
    memcpy(fleet->card.policy, config->policy->sha256, sizeof fleet->card.policy);
    stop_id_pollers(fleet);
    start_id_pollers(fleet, config);
    pthread_mutex_lock(&fleet->lock);
    (void)freezes_update(fleet);
    pthread_mutex_unlock(&fleet->lock);
    if (config->policy->fleet.name)
        use_store(fleet, config);
}

bool fleet_needs_restart(const struct fleet *fleet, const struct policy *policy)
{
    return !slice_equal(slice_of(policy->fleet.name), slice_of(fleet->card.name)) ||
           !slice_equal(policy->fleet.key, fleet->key);
}

bool fleet_leave(struct fleet *fleet, bool keeps_place)
{
    if (!fleet->leave_by_ms) {
        fleet->keeps_place = keeps_place;
        fleet->leave_by_ms = now_ms(fleet) + LEAVE_WITHIN_MS;
        poller_ask_in(&fleet->poller, 0);
    }
    return fleet->left || !fleet->ledger.store_up || now_ms(fleet) >= fleet->leave_by_ms;
}

void fleet_stop(struct fleet *fleet)
{
    if (!fleet)
        return;
    poller_stop(&fleet->poller);
    if (fleet->watcher)
        watcher_stop(fleet->watcher);
    stop_id_pollers(fleet);
    saving_end(fleet);
    alarm_set(&fleet->alarm, 0);
    loop_cancel(fleet->settings.loop, &fleet->chores);
}

void fleet_free(struct fleet *fleet)
{
    if (!fleet)
        return;
    mirror_free(&fleet->mirror);
    round_free(&fleet->round);
    members_free(&fleet->members);
    map_clear(&fleet->freezes, free);
    servers_free(&fleet->servers);
    buffer_free(&fleet->stored_freezes);
    buffer_free(&fleet->foreign_freezes);
    config_release(fleet->store_config);
    explicit_bzero((char *)fleet->key.data, fleet->key.length);
    slice_free(fleet->key);
    free(fleet);
}

/* ---- For any thread. */

const char *fleet_name(const struct fleet *fleet)
{
    return fleet->card.name;
}

bool fleet_store_is_up(const struct fleet *fleet)
{
    return fleet->ledger.store_up;
}

bool fleet_has_joined(const struct fleet *fleet)
{
    return fleet->joined;
}

void fleet_hurry(struct fleet *fleet)
{
    int64_t now = loop_monotonic_ms();
    if (atomic_exchange(&fleet->hurry_until_ms, now + HURRY_FOR_MS) <= now)
        loop_nudge(fleet->settings.loop);
}

uint64_t fleet_next_reading(struct fleet *fleet)
{
    return fleet->rounds_begun + 1;
}

bool fleet_has_read(struct fleet *fleet, uint64_t reading)
{
    fleet_hurry(fleet);
    return fleet->last_round_read >= reading;
}
