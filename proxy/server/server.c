#include "proxy/server/server.h"

#include <malloc.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "proxy/auth/auth.h"
#include "proxy/fleet/fleet.h"
#include "proxy/net/handover.h"
#include "proxy/server/freeze_guard.h"
#include "proxy/server/handlers.h"
#include "proxy/server/history.h"
#include "proxy/server/renewal.h"
#include "proxy/server/server_state.h"
#include "proxy/state/approvals.h"
#include "proxy/upstream/topology/watcher.h"

enum {
    AWAIT_FILES_S = 10,
    AWAIT_FILES_PAUSE_MS = 50,
};

static void nudge_all(void *context)
{
    struct server *server = context;
    for (size_t i = 0; i < server->worker_count; i++) {
        struct worker *worker = &server->workers[i];
        if (i < socket_workers(server) || worker->console.session_count > 0)
            loop_nudge(&worker->loop);
    }
}

static void on_audit_warning(void *context, const char *text)
{
    (void)context;
    log_line(LOG_LEVEL_WARNING, "%s", text);
}

static void on_audit_commit(void *context, int64_t microseconds)
{
    histogram_add(&((struct server *)context)->vitals.commits, microseconds);
}

static void on_libevent_message(int severity, const char *text)
{
    log_line(severity == EVENT_LOG_ERR ? LOG_LEVEL_ERROR : LOG_LEVEL_WARNING, "libevent: %s", text);
}

static void on_client(void *context, const struct arrival *arrival)
{
    struct server *server = context;
    worker_hand_client(&server->workers[server->next_worker], arrival);
    server->next_worker = (server->next_worker + 1) % socket_workers(server);
}

static bool open_workers(struct server *server, struct error *error)
{
    size_t count = server->config->policy->workers + 1;
    server->workers = memory_new(count, sizeof *server->workers);
    server->threads = memory_new(count, sizeof *server->threads);
    while (server->worker_count < count) {
        size_t index = server->worker_count++;
        if (!worker_open(&server->workers[index], index, &server->services, error))
            return false;
    }
    return true;
}

static bool open_audit(struct server *server, struct error *error)
{
    const struct policy *policy = server->config->policy;
    server->audit_path = memory_copy_string(policy->audit.path);
    server->signing_key = memory_copy_string(policy->audit.signing_key);
    server->services.audit = audit_writer_open(
        &(struct audit_settings){
            .path = server->audit_path,
            .signing_key = server->signing_key,
            .proxy = policy->fleet.name,
            .max_size = policy->audit.max_size,
            .retention_ms = policy->audit.retention_ms,
            .hold_from = policy->target_count > 0 ? 1 : 0, /* until their cursors are read */
            .on_progress = nudge_all,
            .on_warning = on_audit_warning,
            .on_commit = on_audit_commit,
            .context = server,
        },
        error);
    server->trail = trail_files_find(policy);
    return server->services.audit != NULL;
}

/* The store may hold what a policy allowed before this proxy started, or while it was out. */
static void withdraw_from_store(void *context)
{
    struct server *server = context;
    services_withdraw(&server->services, server->config->policy, &server->loop);
}

static void open_fleet(struct server *server)
{
    struct services *services = &server->services;
    if (server->config->policy->fleet.name)
        services->fleet = fleet_new(&(struct fleet_settings){
            .loop = &server->loop,
            .policy = server->config->policy,
            .audit = services->audit,
            .tokens = services->tokens,
            .approvals = services->approvals,
            .spending = services->spending,
            .on_news = nudge_all,
            .on_freeze = server_ask_for_review,
            .on_contact = withdraw_from_store,
            .on_join = lifecycle_ready,
            .handover_ms = handover_began_ms(),
            .context = server,
        });
}

static void *run_worker(void *context)
{
    struct worker *worker = context;
    struct server *server = OWNER_OF(worker->group.services, struct server, services);
    worker_run(worker);
    server->drained++;
    loop_nudge(&server->loop);
    return NULL;
}

static bool start_threads(struct server *server, struct error *error)
{
    server->services.auth = auth_start(error);
    if (!server->services.auth)
        return false;
    auth_follow(server->services.auth, server->config->policy);
    for (size_t i = 0; i < server->worker_count; i++) {
        int cause = pthread_create(&server->threads[i], NULL, run_worker, &server->workers[i]);
        if (cause != 0)
            return error_set(error, "cannot start a worker: %s; lower `workers`", strerror(cause));
        server->thread_count++;
    }
    server->renewal =
        renewal_start(&server->loop, server->config,
                      server->watches_policy ? server_reload_watched : NULL, server, error);
    return server->renewal != NULL;
}

static void announce(const struct policy *policy)
{
    for (size_t i = 0; i < policy->connection_count; i++) {
        const struct connection *connection = &policy->connections[i];
        log_line(LOG_LEVEL_INFO, "connection %s: listening on %s%s, in front of %s",
                 connection->name, connection->listen.text,
                 connection->plaintext ? " without TLS" : "",
                 connection->upstream.endpoints[0].text);
    }
    if (policy->metrics.text)
        log_line(LOG_LEVEL_INFO, "metrics: listening on %s", policy->metrics.text);
    if (policy->console.listen.text)
        log_line(LOG_LEVEL_INFO, "console: listening on %s", policy->console.listen.text);
}

/* A client takes two descriptors, so the usual soft limit would stop at about 500 of them. */
static void raise_file_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        (void)setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

/* malloc() keeps what is freed in the middle of its heaps until it is told otherwise. */
static void give_memory_back(evutil_socket_t fd, short what, void *context)
{
    (void)fd;
    (void)what;
    struct registry *registry = context;
    size_t held = registry->memory;
    if (registry->peak < held + 16 * MIB)
        return;
    registry->peak = held;
    malloc_trim(0);
}

/* Large blocks get pages of their own, so that they grow without a copy and go back when freed. */
static void keep_memory_tidy(struct server *server)
{
    mallopt(M_MMAP_THRESHOLD, (int)MIB);
    mallopt(M_TRIM_THRESHOLD, (int)(8 * MIB));
    server->tidy_timer = memory_check(event_new(server->loop.events, -1, EV_PERSIST,
                                                give_memory_back, &server->services.registry));
    event_add(server->tidy_timer, &(struct timeval){.tv_sec = 1});
}

/* After a handover no earlier program is left to go on, and the files were sound a moment ago. So
 * one that fails now is most likely being written, as in a rotation, and is waited for. */
static struct config *load_first_config(const char *path, struct error *error)
{
    struct config *config = config_load(path, error);
    if (config || !handover_began_ms())
        return config;
    log_line(LOG_LEVEL_WARNING, "upgrade: waiting up to %d s for a file to be mended: %s",
             AWAIT_FILES_S, error->text);
    int64_t end_ms = loop_monotonic_ms() + (int64_t)AWAIT_FILES_S * 1000;
    while (!config && loop_monotonic_ms() < end_ms) {
        poll(NULL, 0, AWAIT_FILES_PAUSE_MS);
        config = config_load(path, error);
    }
    return config;
}

static bool start(struct server *server, struct error *error)
{
    event_set_log_callback(on_libevent_message);
    raise_file_limit();
    if (!loop_open(&server->loop, error) || !lifecycle_start(server, error))
        return false;
    keep_memory_tidy(server);
    server->config = load_first_config(server->policy_path, error);
    if (!server->config || !server_bind_ports(server, server->config->policy, NULL, error) ||
        !open_workers(server, error) || !open_audit(server, error) ||
        !freeze_guard_start(server->services.audit, server->config->policy, error))
        return false;
    handover_finish(&server->loop);
    open_fleet(server);
    server_put_in_force(server, NULL, SENDER_NONE);
    if (!start_threads(server, error))
        return false;
    server_warn_of_risks(server);
    announce(server->config->policy);
    if (!server->services.fleet) /* a fleet is ready once it has joined */
        lifecycle_ready(server);
    return true;
}

/* All that must be done before another program may take over, which newcomers may be waiting for.
 * False if the last records could not be written. */
static bool stop(struct server *server, struct error *error)
{
    lifecycle_stop(server);
    web_close(server->monitor);
    listener_unbind(&server->console_sockets);
    map_clear(&server->watchers, watcher_stop);
    login_probes_stop(&server->vitals.login_probes);
    fleet_stop(server->services.fleet);
    for (size_t i = 0; i < server->thread_count; i++)
        pthread_join(server->threads[i], NULL);
    spending_file_close(server->spending_file);
    return !server->services.audit || audit_writer_close(server->services.audit, error);
}

/* Undoes the rest of what start() did. */
static void release(struct server *server)
{
    auth_stop(server->services.auth);
    renewal_stop(server->renewal);
    for (size_t i = 0; i < server->worker_count; i++)
        worker_close(&server->workers[i]);
    if (server->tidy_timer)
        event_free(server->tidy_timer);
    loop_close(&server->loop);
    fleet_free(server->services.fleet);
    key_locks_free(server->services.key_locks);
    tokens_free(server->services.tokens);
    approvals_free(server->services.approvals);
    spending_free(server->services.spending);
    map_clear(&server->services.connections, connection_state_free);
    config_release(server->config);
    free(server->workers);
    free(server->threads);
    free(server->audit_path);
    free(server->signing_key);
}

bool server_run(const struct server_options *options, struct error *error)
{
    struct server server = {
        .policy_path = options->policy_path,
        .arguments = options->arguments,
        .watches_policy = options->watches_policy,
        .vitals = {.states = &server.services.connections,
                   .services = &server.services,
                   .started = time(NULL)},
        .listeners = {.loop = &server.loop, .on_client = on_client, .context = &server},
        .services = {.handlers = &proxy_commands,
                     .key_locks = key_locks_new(),
                     .tokens = tokens_new(),
                     .approvals = approvals_new(),
                     .spending = spending_new(),
                     .nudge_all = nudge_all,
                     .context = &server},
    };
    registry_init(&server.services.registry);

    if (!start(&server, error)) {
        (void)stop(&server, &(struct error){""});
        release(&server);
        return false;
    }
    loop_run(&server.loop);
    bool succeeded = stop(&server, error);
    if (server.phase == PHASE_HANDING_OVER) {
        if (!succeeded)
            log_line(LOG_LEVEL_ERROR, "%s", error->text);
        succeeded = upgrade_execute(&server.program, server.arguments, error);
    }
    release(&server);
    return succeeded;
}
