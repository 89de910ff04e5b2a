/* Destructive commands, and supervised users' writes, that wait for, or have, a second user's
 * approval. An approval is bound to the user, connection, database, reason and arguments (but see
 * facts_ignore_case()), and serves once. It also binds the cost that its approver was shown. They
 * are kept in memory, and any thread may call these functions. */
#ifndef PROXY_STATE_APPROVALS_H
#define PROXY_STATE_APPROVALS_H

#include "policy/base/error.h"
#include "policy/base/slice_list.h"
#include "policy/decide/rights.h"
#include "policy/sign_on.h"
#include "proxy/state/tokens.h"

struct approvals;

#define ROLE_REQUEST "GATE REQUEST" /* see role_request_open() */

enum {
    MAX_PREVIEW_BYTES = 64 * 1024,
    MAX_FULL_TEXT_BYTES = 16 * 1024,
    MAX_APPROVAL_KEYS = 8 * 1024, /* even these are more than a request can show */
    MAX_APPROVALS_PER_USER = 100,
    MAX_APPROVAL_BYTES_PER_USER = 8 * MIB,
    MAX_APPROVALS = 4096, /* of all users together, as is the next */
    MAX_APPROVAL_BYTES = 128 * MIB,
};

enum approval_state {
    APPROVAL_PENDING,
    APPROVAL_GRANTED,
    APPROVAL_CLAIMED,
    APPROVAL_REJECTED,
    APPROVAL_SPENT,
};

/* To be read only in a visitor, or while it is claimed. */
struct approval {
    struct ticket ticket;
    char *user, *connection;
    char *account;                 /* of a sign-on user, or NULL */
    struct slice_list user_groups; /* for a sign-on user: those that gave them a role */
    int database;
    struct slice reason;
    struct facts command;           /* only what decide_may_approve() reads of it */
    struct slice_list sealed_names; /* by target, up to the last secret one; empty for the others */
    struct slice_list args;         /* those that may be recorded */
    struct slice_list fields;       /* globs, of which one matches each hash field that it names */

    /* Each preview is JSON of at most MAX_PREVIEW_BYTES. */
    struct slice preview; /* from when it was opened; or absent */
    struct slice_list
        showings;             /* in pairs: an approver's name, and the last that they were shown */
    bool is_preview_withheld; /* from the requester, who could not have taken it */
    bool has_no_preview;      /* none could ever be shown, so its lack is no failure */
    bool may_look_up;   /* its previews may count members and scores, as the requester's could */
    struct slice words; /* the order's, sealed; they may hold values, and are shown to nobody */

    bool is_plain_write; /* not destructive, and it serves only while the command stays so */

    /* Of a supervised user's command: its every word as a bulk string, values included, sealed.
     * Absent for an administrative command, which may hold a password, and past
     * MAX_FULL_TEXT_BYTES. */
    struct slice full_text;

    enum approval_state state;
    atomic_bool is_void;               /* its approver lost that right while it was claimed */
    char *approver;                    /* NULL also for a role that needed none */
    struct slice_list approver_groups; /* as `user_groups` */
    struct slice objection;
    int64_t expires_ms;
    const char *ending; /* once it is spent: as in struct approval_outcome, or NULL */

    struct approvals *approvals;
    unsigned char digest[32];
    size_t size; /* roughly, in bytes */
    struct approval *next;
    const struct approval *next_role; /* in the table's `role_holders` */

    /* In a fleet. */
    int64_t stamp, earlier_stamp; /* see ledger.h */
    bool gone;                    /* from the store, while it was claimed here */
    char *command_name;           /* owns command.name, if it came from the store */
};

typedef void approval_visitor(void *context, const struct approval *approval);

NEVER_NULL struct approvals *approvals_new(void);
void approvals_free(struct approvals *approvals);

struct approval_order {
    const struct facts *command;
    struct slice reason;
    bool granted; /* from the start, by nobody */
    bool is_supervised, is_plain_write;
    struct slice transaction; /* the digest of the only one in which it may run, or absent */

    /* For a command with a preview. Without `words`, no fresh one can be taken. */
    struct slice words, preview;
    bool is_preview_withheld, may_look_up, has_no_preview;
    struct slice plain_glob; /* an argument that is known to spell no secret name, or absent */
};

struct approval_receipt {
    struct ticket ticket;
    struct error advice; /* what the requester should do next */
    bool was_rejected;   /* the last time, as the advice then says */
};

/* Finds or opens the request for this command. A new one keeps the order's preview, and `on_opened`
 * sees it. False if none can be opened, and the advice then says why. */
bool approvals_request(struct approvals *approvals, const struct asker *asker,
                       const struct approval_order *order, struct approval_receipt *receipt,
                       approval_visitor *on_opened, void *context);

/* Sets aside the granted approval for this command, or returns NULL. One whose approver has lost
 * the right to give it, in the policy of `actor`, is pending again. */
struct approval *approvals_claim(struct approvals *approvals, const struct asker *asker,
                                 const struct actor *actor, const struct approval_order *order);

/* Whether the approver of a granted approval could still give it, where and when `actor` acts. */
bool approval_stands(const struct approval *approval, const struct actor *actor);

/* Whether its user is supervised under this policy. Only a person can then settle it. */
bool approval_is_supervised(const struct approval *approval, const struct policy *policy);

/* Ends a claim. The approval can serve again unless it was `spent`. NULL is ignored. */
void approval_release(struct approval *approval, bool spent);

/* Ends a claim by making the approval pending again, which `on_reopened` sees. One that has been
 * withdrawn meanwhile just ends. */
void approval_send_back(struct approval *approval, int64_t now_ms, approval_visitor *on_reopened,
                        void *context);

/* Visits, oldest first, the requests on the actor's connection that are the actor's own, or are
 * the actor's to settle or revoke. */
void approvals_each(struct approvals *approvals, const struct actor *actor,
                    const struct sign_on *sign_on, int64_t now_ms, approval_visitor *visit,
                    void *context);

/* How many requests on a connection wait for an approver. */
size_t approvals_count_pending(struct approvals *approvals, const char *connection, int64_t now_ms);

struct approval_action {
    enum action_kind {
        ACTION_SETTLE, /* grants a pending request, or rejects it if there is an `objection` */
        ACTION_CANCEL, /* withdraws the actor's own request, whether or not it has been settled */
        ACTION_REVOKE, /* ends a role that the actor holds, or could have approved */
    } kind;
    struct slice id, objection;
};

enum action_result {
    ACTION_DONE,
    ACTION_UNKNOWN, /* or not in the state that the action needs */
    ACTION_FORBIDDEN,
    ACTION_OWN,    /* nobody settles their own request */
    ACTION_IN_USE, /* a request that is claimed cannot be cancelled */
};

/* `on_done` sees the result before any other thread can. `sign_on` is the actor's, or NULL. */
enum action_result approvals_act(struct approvals *approvals, const struct actor *actor,
                                 const struct sign_on *sign_on, int64_t now_ms,
                                 struct approval_action action, approval_visitor *on_done,
                                 void *context);

struct approval_outcome {
    struct ticket id;
    /* "pending", "approved", "rejected", "run", "cancelled", "revoked" or "expired". It is "ended"
     * if a reload or another proxy ended the request, or if the id is not known. */
    const char *state;
    char approver[256]; /* or empty */
};

/* For anybody who knows the id, which only those who may see the request are told. */
struct approval_outcome approvals_outcome(struct approvals *approvals, struct slice id,
                                          int64_t now_ms);

/* ---- The cost that it binds. */

/* The preview that this user was last shown, or else the first. `approver` may be NULL. */
struct slice approval_preview_for(const struct approval *approval, const char *approver);

/* For a granted approval: the preview that it binds, or absent. */
struct slice approval_bound_cost(const struct approval *approval);

enum approval_bond {
    BINDS_COST,
    BINDS_NO_LOSS, /* its preview has only failed, so it runs only if it then destroys nothing */
    BINDS_WORDS,
};

/* What it binds, if that user approves it. `approver` may be NULL. */
enum approval_bond approval_binds(const struct approval *approval, const char *approver);

/* Appends the approval's `words` or `full_text`, whichever is `kept`. False if it has none. */
MUST_USE bool approval_unseal(const struct approval *approval, struct slice kept,
                              struct buffer *words);

/* Notes that an approver is shown this preview of a pending request, if the request has room for
 * the note. Returns the change that tells the fleet, or NULL. */
struct ledger_change *approvals_show(struct approvals *approvals, const struct asker *approver,
                                     const struct ticket *id, struct slice preview);

/* ---- Roles on request. */

/* For how long it asks for a role, or 0 if it asks for none. The role is its first argument. */
int64_t approval_role_ms(const struct approval *approval);

/* False while a fleet's store is out. */
bool approvals_are_current(const struct approvals *approvals);

/* Changes with that, and whenever a role is granted or ended. It takes no lock. */
unsigned approvals_roles_version(const struct approvals *approvals);

/* ---- In a fleet. Outside one, those that return a change return NULL. */

/* Call it before any other. */
void approvals_share(struct approvals *approvals, struct ledger *ledger);

/* For `on_opened` and `on_done`: sends what they see to the store, once its record is on disk. */
struct ledger_change *approval_publish(const struct approval *approval, uint64_t durable_seq);

/* The same for a change that the policy forces; see LEDGER_IMPOSED. */
void approval_impose(const struct approval *approval, uint64_t durable_seq);

void approvals_adopt(struct approvals *approvals, const struct ledger_entry *entry);

/* For an approval that is claimed. */
struct ledger_change *approval_spend(struct approval *approval);
void approval_refund(struct approval *approval, const struct ledger_change *spending);

/* ---- Roles on request. A request is an approval of GATE REQUEST, and the role holds for as long
 * as that approval stands granted. So requests are listed, settled, cancelled and shared like any.
 */

struct role_order {
    struct slice role, reason;
    int64_t seconds;
    bool needs_approval;
};

/* As approvals_request(). One that needs no approval is granted as it is opened. */
bool role_request_open(struct approvals *approvals, const struct asker *asker,
                       const struct role_order *order, struct approval_receipt *receipt,
                       approval_visitor *on_opened, void *context);

/* A copy of the actor's user, for free(), with the roles that they hold on its connection. A role
 * counts only as far as the actor's policy would still let them ask for it. */
NEVER_NULL struct user *role_requests_apply(struct approvals *approvals, const struct actor *actor,
                                            int64_t now_ms);

#endif
