/* The token and the approval that one command has set aside.
 *
 *     claimed ──claims_spend()──▶ spent ──the command is sent──▶ used
 *
 * Claiming reads only local memory. Spending is the step that may wait, and comes just before the
 * command's intent record. Until they are used, both can be given back. */
#ifndef PROXY_STATE_CLAIMS_H
#define PROXY_STATE_CLAIMS_H

#include "proxy/net/loop.h"
#include "proxy/state/approvals.h"

struct claims {
    struct token *token;                                      /* or NULL */
    struct approval *approval;                                /* or NULL */
    struct ledger_change *token_spending, *approval_spending; /* in a fleet */
    bool spent, used;
    bool failed; /* the fleet's store did not answer */
};

enum spend_result {
    SPEND_DONE,
    SPEND_WAITING, /* `task` should park: the workers are nudged when there is news */
    SPEND_REFUSED, /* decide again: it has `failed`, or another was quicker and the claims are gone
                    */
};

static inline bool claims_need_spending(const struct claims *claims)
{
    return (claims->token || claims->approval) && !claims->spent;
}

/* The preview that its approval binds. Absent if there is no approval, or that has none. */
static inline struct slice claims_approved_cost(const struct claims *claims)
{
    return claims->approval ? approval_bound_cost(claims->approval) : SLICE_ABSENT;
}

MUST_USE enum spend_result claims_spend(struct claims *claims, struct task *task);

/* Lets go of the approval alone. */
void claims_release_approval(struct claims *claims);

/* The same, but the approval is then pending again; see approval_send_back(). */
void claims_reopen_approval(struct claims *claims, int64_t now_ms, approval_visitor *on_reopened,
                            void *context);

/* Lets go of both. They can serve again, unless they have been used. */
void claims_release(struct claims *claims);

#endif
