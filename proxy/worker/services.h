/* What sessions have in common: in the whole process, on one connection, and on one worker. */
#ifndef PROXY_WORKER_SERVICES_H
#define PROXY_WORKER_SERVICES_H

#include "audit/writer.h"
#include "policy/base/free_list.h"
#include "proxy/config/config.h"
#include "proxy/log/log.h"
#include "proxy/state/approvals.h"
#include "proxy/state/freeze.h"
#include "proxy/upstream/pool/pool.h"
#include "proxy/upstream/servers.h"
#include "proxy/worker/key_locks.h"
#include "proxy/worker/meters.h"
#include "proxy/worker/registry.h"

struct pipeline;
struct request;

/* ---- The process's. Each part does its own locking. */

/* It is called again for as long as it leaves its request unsent and waiting. */
typedef void command_handler(struct request *request);

/* The commands that the proxy answers itself. They are registered from above. */
struct command_handlers {
    /* NULL for a command that goes to Redis as it is. */
    command_handler *(*find)(const struct pipeline *pipeline, const struct facts *command);

    /* Appends Redis's reply to COMMAND, COMMAND INFO or COMMAND DOCS with those commands added. */
    bool (*extend_listing)(const struct facts *command, int protocol, struct slice reply,
                           struct buffer *out);
};

struct services {
    const struct command_handlers *handlers;
    struct audit_writer *audit;
    struct auth *auth;
    struct tokens *tokens;
    struct approvals *approvals;
    struct spending *spending;
    struct key_locks *key_locks;
    struct fleet *fleet; /* or NULL */
    struct registry registry;

    atomic_uint reviews; /* how many have been asked for */

    /* Of struct connection_state. The main thread alone adds to it, under the registry's lock. */
    struct map connections;

    /* Wakes every worker, and its parked tasks. */
    void (*nudge_all)(void *context);
    void *context;
};

/* After a freeze or a failover: has every worker judge its waiting sessions again. */
void services_ask_for_review(struct services *services);

/* Ends the tokens, requests and roles that `policy` has no place for. `loop` is the caller's. */
void services_withdraw(struct services *services, const struct policy *policy,
                       const struct loop *loop);

/* ---- One connection's. It is found by the connection's name, so it outlasts reloads. */

struct connection_state {
    char *name;
    struct servers servers;
    struct freeze freeze;
    _Atomic int64_t next_guard_warning_ms;

    size_t worker_count;
    struct worker_share {
        TAILQ_HEAD(type_check_queue, type_check) large_type_checks;
        struct meters meters;
    } * by_worker;

    pthread_mutex_t lock;
    struct map last_records;   /* by user: the JSON of their last reasoned command */
    struct map unmasked_reads; /* by rule: a uint64_t */
};

NEVER_NULL struct connection_state *connection_state_new(const char *name, size_t worker_count);
void connection_state_free(void *value); /* as map_clear() passes it */

/* For a connection of a policy that is, or has been, in force. Any thread may ask. */
NEVER_NULL struct connection_state *services_find_connection(struct services *services,
                                                             struct slice name);
void services_add_connection(struct services *services, struct connection_state *state);

void connection_state_keep_record(struct connection_state *state, const char *user,
                                  struct slice json);
void connection_state_last_record(struct connection_state *state, const char *user,
                                  struct buffer *json);

/* How many reads of people and supervised users have lifted each rule. */
void connection_state_count_unmasked(struct connection_state *state,
                                     const struct slice_list *rules);
uint64_t connection_state_unmasked_reads(struct connection_state *state, const char *rule);

/* ---- One worker's, and used by its thread alone. */

/* What review.c last saw, and how far it has brought the sessions up to date with that. */
struct review_state {
    unsigned reviews_seen, evictions_seen, roles_seen;
    time_t since, until;      /* the span in which no grant ends; `until` is 0 if none ever does */
    int64_t clock_offset_ms;  /* of the wall clock from the monotonic one */
    int64_t next_role_end_ms; /* when the first of the sessions' requested roles ends, or 0 */
    int64_t turn_us;          /* the loop's turn in which the clocks were last looked at */

    struct task task;     /* goes through the sessions, a slice at a time */
    struct session *next; /* of that pass, or NULL */
    unsigned pass_epoch;  /* at which the pass began */
};

struct session_group {
    /* Set these three to start, and then call group_use_config(). */
    size_t index;
    struct loop *loop;
    struct services *services;

    struct config *config;
    LIST_HEAD(, session) sessions;
    struct pool pool;
    bool draining;

    /* Raised whenever an earlier decision may no longer hold: a reload, a freeze, a grant's end. */
    unsigned epoch;
    struct review_state review;

    int64_t long_step_us; /* the turn in which a session last did more than its share */
    int64_t login_second; /* and how many logins were recorded singly in it */
    unsigned logins;

    struct free_list free_requests, free_commands, free_calls, free_locks;
    struct buffer spare_answer;
    struct log_ration log_ration;
};

/* Whether a requested role has begun or ended since the group last looked. */
static inline bool group_has_role_news(const struct session_group *group)
{
    return group->review.roles_seen != approvals_roles_version(group->services->approvals);
}

/* It must have no sessions left. */
void group_free(struct session_group *group);

#endif
