/* The mask rules over one key or channel, and whether they hold for this user. */
#ifndef POLICY_DECIDE_COVER_H
#define POLICY_DECIDE_COVER_H

#include "policy/base/slice_list.h"
#include "policy/decide/rights.h"
#include "policy/mask/mask.h"

struct cover {
    struct mask_set set; /* in the file's order; empty if no rule matches */
    bool lifted;         /* the user sees the values as stored */
    bool reason_lifts;   /* they would, if they gave a reason */
};

void cover_find(struct cover *cover, const struct actor *actor, const struct facts *command,
                const struct target *target);

/* The same, for a caller that has the `rights` on the target already. */
void cover_find_with(struct cover *cover, const struct actor *actor, const struct facts *command,
                     const struct target *target, const struct rights *rights);

/* Whether any masks are lifted where the actor has these rights. */
bool cover_is_lifted(const struct actor *actor, const struct facts *command,
                     const struct rights *rights);

/* The rules, as bits over cover->set, on the part of the key that `command` reaches: the hash
 * fields that it names, or else all of it. A rule that only searches inside a field does not reach
 * a write that saves no mask, nor, if it is `nested`, the field's length or its number. */
uint64_t cover_rules_reached(const struct cover *cover, const struct facts *command);

/* False only if no rule on the connection covers any key, or channel, that the glob matches. */
bool cover_may_reach_glob(const struct policy *policy, const struct connection *connection,
                          struct slice glob, bool of_channels);

/* Adds the names of the rules in `bits` to `names`, unless they are there. */
void cover_name_rules(struct slice_list *names, const struct cover *cover, uint64_t bits);

/* Makes `names` those of every rule on the actor's connection. */
void cover_name_every_rule(struct slice_list *names, const struct actor *actor);

#endif
