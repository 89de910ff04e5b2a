/* The table of approvals, for the files that implement approvals.h. */
#ifndef PROXY_STATE_APPROVAL_TABLE_H
#define PROXY_STATE_APPROVAL_TABLE_H

#include <pthread.h>

#include "proxy/state/approvals.h"

enum {
    MAX_OUTCOMES = 256
};

struct approvals {
    pthread_mutex_t lock;
    struct approval *oldest;
    struct ledger *ledger; /* or NULL */
    atomic_uint role_changes;

    /* By user: the newest approval that holds a role. It is made anew when it is found to be from
     * before the last of `role_changes`. */
    struct map role_holders;
    unsigned role_holders_as_of;

    struct approval_outcome outcomes[MAX_OUTCOMES]; /* a ring */
    size_t outcome_count;
};

/* Takes the lock and drops what is over. Returns where a new request would be linked. */
struct approval **approvals_lock_and_sweep(struct approvals *approvals, int64_t now_ms);

/* These need the lock. */

/* NULL if there is none. */
struct approval *approvals_find_by_id(const struct approvals *approvals, struct slice id);

/* Whether the user may open one more request. If not, `advice` says why. */
MUST_USE bool approvals_make_room(struct approvals *approvals, const char *user,
                                  struct error *advice);

/* Gives it a new stamp too, and counts the change if it starts or ends a role. */
void approval_change_state(struct approval *approval, enum approval_state state);

/* For an approval that is leaving the list. */
void approval_remember_outcome(const struct approval *approval);

/* For a new approval. */
void approval_keep_preview(struct approval *approval, const struct approval_order *order);

/* Makes a granted approval wait for another approver. */
void approval_reopen(struct approval *approval, int64_t now_ms);

/* Adds copies of the groups that give this user a role. `sign_on` may be NULL. */
void approval_note_groups(struct slice_list *groups, const struct provider *provider,
                          const struct sign_on *sign_on);

bool approval_holds_role(const struct approval *approval);

/* For one that is not, or no longer, in the list. */
void approval_free(struct approval *approval);

/* ---- approval_names.c */

/* For a new approval, whose targets, arguments, fields and reason are still as they were sent. */
void approval_conceal_names(struct approval *approval, const struct connection *connection,
                            struct slice plain_glob);

/* decide_may_approve(), on the true names. If one cannot be opened, as after a change of
 * masking.hash_key, it takes `approve` on the whole connection. */
bool approval_is_for(const struct approval *approval, const struct actor *approver);

/* ---- approval_body.c */

void approval_body_encode(const struct approval *approval, struct buffer *out);

/* Whatever it returns, `approval` owns what it has been given. */
MUST_USE bool approval_body_decode(struct approval *approval, struct slice body);

#endif
