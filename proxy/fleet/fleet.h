/* This proxy's part in a fleet. The main thread has a round with the store ten times a second, and
 * more often while somebody waits: it writes its card and its changes, and reads everybody's.
 * Commands read only local memory, so none waits for the store unless it changes shared state. */
#ifndef PROXY_FLEET_FLEET_H
#define PROXY_FLEET_FLEET_H

#include "proxy/config/config.h"
#include "proxy/fleet/members.h"
#include "proxy/state/approvals.h"
#include "proxy/state/freeze.h"
#include "proxy/state/spending.h"
#include "proxy/upstream/servers.h"

struct fleet;

/* ---- For the main thread. */

struct fleet_settings {
    struct loop *loop;
    const struct policy *policy; /* its name, key and audit.path are copied, and never change */
    struct audit_writer *audit;
    struct tokens *tokens;
    struct approvals *approvals;
    struct spending *spending;
    int64_t handover_ms; /* when the program before this one began to hand over, or 0 */

    /* Called when waiting workers should look again, and when a freeze has come or gone. */
    void (*on_news)(void *context), (*on_freeze)(void *context);
    /* Called when the store's tokens and approvals have been read, at first or after an outage. */
    void (*on_contact)(void *context);
    void (*on_join)(void *context); /* once, when fleet_has_joined() has become true */
    void *context;
};

/* Follow it with fleet_add_connection() for each, and fleet_use_config(). */
NEVER_NULL struct fleet *fleet_new(const struct fleet_settings *settings);

/* Once for each name. All that it is given must outlast the fleet. */
void fleet_add_connection(struct fleet *fleet, const char *name, struct freeze *freeze,
                          struct servers *servers);

/* The store stays as it was if `config` has no fleet. */
void fleet_use_config(struct fleet *fleet, struct config *config);

/* Whether `policy` has another name or key, or no fleet. */
bool fleet_needs_restart(const struct fleet *fleet, const struct policy *policy);

/* For a proxy that has no clients left. True once the others can know that, or it has given up.
 * If it keeps its place for the next program, the others go on waiting for it. */
bool fleet_leave(struct fleet *fleet, bool keeps_place);

/* Stop it before its loop closes and while the audit store is still locked, since it writes to that
 * folder. Free it after the workers. NULL is ignored. */
void fleet_stop(struct fleet *fleet);
void fleet_free(struct fleet *fleet);

/* ---- For any thread. */

const char *fleet_name(const struct fleet *fleet);
bool fleet_store_is_up(const struct fleet *fleet);

/* Whether it has learned the fleet's freezes, or has waited as long as it may. No client is served
 * before. */
bool fleet_has_joined(const struct fleet *fleet);

struct fleet_gauges {
    size_t live, silent;              /* not left; and of those, not heard for a second */
    size_t other_policies, namesakes; /* of the live proxies, against this one */
    size_t unreadable;
    uint64_t outages, epochs;
};

struct fleet_gauges fleet_gauges(struct fleet *fleet);

/* Visits those that have not left, under the fleet's lock. */
void fleet_each_member(struct fleet *fleet,
                       void (*visit)(void *context, const struct member *member), void *context);

/* The rest are for waiting. Each makes the rounds quicker for a while, and `on_news` follow them.
 */

/* A number that fleet_has_read() is true for, once the store has been read after this call. */
uint64_t fleet_next_reading(struct fleet *fleet);
bool fleet_has_read(struct fleet *fleet, uint64_t reading);

/* Whether the store, and the disk of every proxy that has not left, have the connection's freezes
 * as they stand here. If not, `missing` gains the names of those that do not. */
bool fleet_agrees_on_freeze(struct fleet *fleet, const char *connection, struct buffer *missing);

/* ---- Writing a proxy off. Several runs may share a name, and only the unheard are written off. */

enum presence {
    PRESENCE_NONE,
    PRESENCE_HEARD,
    PRESENCE_UNHEARD,
};

enum presence fleet_find_proxy(struct fleet *fleet, struct slice name);

/* It takes effect once the record `durable_seq` is on disk. */
void fleet_forget(struct fleet *fleet, struct slice name, uint64_t durable_seq);

/* Whether the store has that. It makes the rounds quicker for a while. */
bool fleet_has_forgotten(struct fleet *fleet, struct slice name);

#endif
