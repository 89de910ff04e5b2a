#include "policy/file/lint.h"

#include <stdlib.h>
#include <string.h>

#include "policy/base/buffer.h"
#include "policy/file/section/masks.h"
#include "policy/file/section/observation.h"
#include "policy/provider.h"
#include "policy/secret_name.h"

/* What the users who hold a role have between them. */
struct holders {
    bool any, any_service, any_supervised, any_unsupervised;
    unsigned allowed;       /* by any grant of any of their roles */
    unsigned allowed_alone; /* by the role itself */
};

struct lint {
    const struct policy *policy;
    time_t now;
    struct holders *holders;                    /* by the role's place in policy->roles */
    const struct requestable *approved_request; /* the first that needs approval, or NULL */
    size_t supervised_line;            /* of a supervised user or provider that may write, or 0 */
    bool has_approver, has_supervisor; /* anybody may approve; a person may */
};

static unsigned allowed_by(const struct role *role)
{
    unsigned allowed = 0;
    for (size_t i = 0; i < role->grants.count; i++)
        allowed |= role->grants.items[i]->deny ? 0 : role->grants.items[i]->permissions;
    return allowed;
}

static void note_role_held(const struct lint *lint, const struct role *role, unsigned beside,
                           const struct user *user)
{
    struct holders *holders = &lint->holders[role - lint->policy->roles];
    holders->any = true;
    holders->any_service |= user->service;
    holders->any_supervised |= user->supervised;
    holders->any_unsupervised |= !user->supervised;
    holders->allowed |= beside | holders->allowed_alone;
}

/* Notes that somebody holds the user's roles together. */
static void note_holder(struct lint *lint, const struct user *user)
{
    const struct role **roles = user->roles;
    size_t count = user->role_count;
    const struct role *first = lint->policy->roles;
    unsigned allowed = 0;
    for (size_t i = 0; i < count; i++)
        allowed |= lint->holders[roles[i] - first].allowed_alone;
    for (size_t i = 0; i < count; i++) {
        note_role_held(lint, roles[i], allowed, user);
        for (size_t j = 0; j < roles[i]->may_request_count; j++)
            note_role_held(lint, roles[i]->may_request[j].role, allowed, user);
    }
    bool approves = (allowed & PERMISSION_APPROVE) && !user->supervised;
    lint->has_approver |= approves;
    lint->has_supervisor |= approves && !user->service && !user->nopass;
    if (user->supervised && (allowed & (PERMISSION_WRITE | PERMISSION_ADMIN)))
        lint->supervised_line = user->line;
}

/* A token may list any of its provider's groups together. */
static void note_sign_on_holders(struct lint *lint, const struct provider *provider)
{
    struct buffer roles = {0};
    const struct role_mappings *both[] = {&provider->groups, &provider->subjects};
    for (size_t i = 0; i < COUNT_OF(both); i++) {
        for (size_t j = 0; j < both[i]->count; j++) {
            const struct role_mapping *mapping = &both[i]->items[j];
            buffer_append(&roles, (struct slice){(const char *)mapping->roles,
                                                 mapping->role_count * sizeof(struct role *)});
        }
    }
    note_holder(lint, &(struct user){.line = provider->line,
                                     .service = provider->service,
                                     .supervised = provider->supervised,
                                     .roles = (void *)roles.data,
                                     .role_count = buffer_length(&roles) / sizeof(struct role *)});
    buffer_free(&roles);
}

static void find_holders(struct lint *lint)
{
    const struct policy *policy = lint->policy;
    for (size_t i = 0; i < policy->role_count; i++)
        lint->holders[i].allowed_alone = allowed_by(&policy->roles[i]);

    for (size_t i = 0; i < policy->user_count; i++)
        note_holder(lint, &policy->users[i]);
    for (size_t i = 0; i < policy->provider_count; i++)
        note_sign_on_holders(lint, &policy->providers[i]);
}

/* What the connections of a rule have between them. */
struct reach {
    bool any, any_writable, any_with_approvals;
};

static struct reach reach_of(const struct policy *policy, const bool *on_connection)
{
    struct reach reach = {0};
    for (size_t i = 0; i < policy->connection_count; i++) {
        const struct environment *environment = policy->connections[i].environment;
        reach.any |= on_connection[i];
        reach.any_writable |= on_connection[i] && environment->mode != MODE_READ_ONLY;
        reach.any_with_approvals |= on_connection[i] && environment->needs_approval;
    }
    return reach;
}

static bool is_whole(const struct grant *grant)
{
    return grant->keys.count == 0 && grant->channels.count == 0;
}

static bool patterns_cover(const struct pattern_list *wide, const struct pattern_list *narrow)
{
    bool covered = true;
    for (size_t i = 0; covered && i < narrow->count; i++) {
        covered = false;
        for (size_t j = 0; !covered && j < wide->count; j++)
            covered = pattern_covers(wide->items[j], narrow->items[i]);
    }
    return covered;
}

/* Whether `deny` applies wherever and whenever `allow` does. */
static bool overshadows(const struct policy *policy, const struct grant *deny,
                        const struct grant *allow)
{
    if (deny->database_count > 0 || deny->commands.count > 0 || deny->until != 0)
        return false;
    if (!is_whole(deny) && (is_whole(allow) || !patterns_cover(&deny->keys, &allow->keys) ||
                            !patterns_cover(&deny->channels, &allow->channels)))
        return false;
    for (size_t i = 0; i < policy->connection_count; i++) {
        if (allow->on_connection[i] && !deny->on_connection[i])
            return false;
    }
    return true;
}

/* Each of these returns false, with the fault, at the first that it finds. */

static bool check_denies(const struct policy *policy, const struct grant *allow,
                         struct error *fault)
{
    const struct grant_list *denies = &allow->role->denies;
    for (size_t i = 0; i < denies->count; i++) {
        const struct grant *deny = denies->items[i];
        unsigned contested = deny->permissions & allow->permissions;
        if (contested && overshadows(policy, deny, allow))
            return error_set(fault,
                             "the deny on line %zu takes '%s' away wherever this grant allows it; "
                             "narrow the deny, as no allow makes an exception to one",
                             deny->line, permission_name((enum permission)contested));
    }
    return true;
}

static bool check_companions(const struct grant *allow, const struct holders *holders,
                             struct error *fault)
{
    static const struct {
        enum permission given, needed;
    } pairs[] = {{PERMISSION_READ, PERMISSION_VIEW},
                 {PERMISSION_UNMASKED, PERMISSION_READ},
                 {PERMISSION_DESTROY, PERMISSION_WRITE}};
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        if ((allow->permissions & pairs[i].given) && !(holders->allowed & pairs[i].needed))
            return error_set(fault,
                             "'%s' counts only together with '%s', which no user of this role "
                             "has; allow that too",
                             permission_name(pairs[i].given), permission_name(pairs[i].needed));
    }
    return true;
}

static bool is_only_for_flushdb(const struct grant *grant)
{
    return grant->commands.count == 1 && strcmp(grant->commands.items[0], "FLUSHDB") == 0;
}

static bool check_scope(const struct grant *allow, struct reach reach, struct error *fault)
{
    unsigned server_wide = allow->permissions & PERMISSIONS_OF_CONNECTION;
    if (is_only_for_flushdb(allow))
        server_wide &= ~(unsigned)PERMISSION_ADMIN;
    if (server_wide && (!is_whole(allow) || allow->database_count > 0))
        return error_set(fault,
                         "'%s' counts only on a whole connection; move it to a grant without "
                         "'keys', 'channels' or 'databases'",
                         permission_name((enum permission)server_wide));
    unsigned changes = allow->permissions & (PERMISSION_WRITE | PERMISSION_DESTROY);
    if (changes && !reach.any_writable)
        return error_set(fault,
                         "'%s' does nothing, as every environment of this grant is read-only; "
                         "remove it",
                         permission_name((enum permission)changes));
    if ((allow->permissions & PERMISSION_APPROVE) && !reach.any_with_approvals)
        return error_set(fault, "'approve' does nothing, as no environment of this grant asks for "
                                "approval; set 'approvals: 1' in one");
    return true;
}

static bool check_settings(const struct grant *allow, const struct holders *holders,
                           struct error *fault)
{
    if (allow->standing_reason && !holders->any_service)
        return error_set(fault, "'standing_reason' counts only for a service, and none has this "
                                "role; set 'service: true' on a program's user");
    if (allow->standing_reason && !(allow->permissions & (PERMISSION_WRITE | PERMISSION_DESTROY)))
        return error_set(fault, "'standing_reason' does nothing here; move it to the grant that "
                                "allows 'write' or 'destroy'");
    if ((allow->permissions & (PERMISSION_APPROVE | PERMISSION_FREEZE)) &&
        !holders->any_unsupervised)
        return error_set(fault,
                         "'%s' does nothing, as only supervised users have this role; allow it to "
                         "a person",
                         allow->permissions & PERMISSION_APPROVE ? "approve" : "freeze");
    if ((allow->permissions & (PERMISSION_WRITE | PERMISSION_DESTROY)) && !allow->standing_reason &&
        holders->any_supervised && !holders->any_unsupervised)
        return error_set(fault,
                         "a supervised user's tools give no reason; add 'standing_reason' to "
                         "this grant");
    if (allow->overwrite_masked && !(allow->permissions & PERMISSION_WRITE))
        return error_set(fault, "'overwrite_masked' does nothing here; move it to the grant that "
                                "allows 'write'");
    return true;
}

static bool check_databases(const struct grant *grant, struct error *fault)
{
    unsigned of_channels = PERMISSION_VIEW | PERMISSION_READ | PERMISSION_WRITE;
    if (grant->database_count == 0 || !is_whole(grant) || !(grant->permissions & of_channels) ||
        is_only_for_flushdb(grant))
        return true;
    return error_set(fault,
                     "channels have no database, so this grant %s every channel; add "
                     "'keys: \"*\"', and the 'channels' that it is meant for",
                     grant->deny ? "also denies" : "also opens");
}

static bool check_grant(const struct lint *lint, const struct grant *grant, struct error *fault)
{
    const struct holders *holders = &lint->holders[grant->role - lint->policy->roles];
    struct reach reach = reach_of(lint->policy, grant->on_connection);
    reach.any_with_approvals |= lint->approved_request || lint->supervised_line;
    if (!holders->any)
        return error_set(fault, "no user has the role '%s'; give it to one, or remove it",
                         grant->role->name);
    if (!reach.any)
        return error_set(fault, "no connection is in this grant's environments; correct them, or "
                                "remove the grant");
    if (grant->until != 0 && grant->until <= lint->now)
        return error_set(fault, "this grant's 'until' has passed; extend it, or remove the grant");
    if (grant->deny)
        return check_databases(grant, fault);
    return check_scope(grant, reach, fault) && check_denies(lint->policy, grant, fault) &&
           check_companions(grant, holders, fault) && check_settings(grant, holders, fault) &&
           check_databases(grant, fault);
}

static void lint_role(const struct lint *lint, size_t index, const struct warner *warner)
{
    const struct grant_list *grants = &lint->policy->roles[index].grants;
    /* Once is enough to say that nobody has it. */
    for (size_t i = 0; i < grants->count && (i == 0 || lint->holders[index].any); i++) {
        struct error fault;
        if (!check_grant(lint, grants->items[i], &fault))
            warner_say(warner, "%s:%zu: %s", lint->policy->path, grants->items[i]->line,
                       fault.text);
    }
}

static const struct requestable *first_approved_request(const struct policy *policy)
{
    for (size_t i = 0; i < policy->role_count; i++) {
        for (size_t j = 0; j < policy->roles[i].may_request_count; j++) {
            if (policy->roles[i].may_request[j].needs_approval)
                return &policy->roles[i].may_request[j];
        }
    }
    return NULL;
}

static void warn_of_no_approver(const struct lint *lint, const struct warner *warner)
{
    const struct policy *policy = lint->policy;
    if (lint->approved_request)
        warner_say(warner,
                   "%s:%zu: a request for '%s' needs an approval, and no user can give one; allow "
                   "'approve' to somebody",
                   policy->path, lint->approved_request->line, lint->approved_request->role->name);
    for (size_t i = 0; i < policy->connection_count; i++) {
        const struct connection *connection = &policy->connections[i];
        if (connection->environment->needs_approval)
            warner_say(warner,
                       "%s:%zu: connection '%s' needs approvals, and no user can give one; allow "
                       "'approve' to somebody",
                       policy->path, connection->environment->line, connection->name);
    }
}

/* Whoever asks for approvals rarely means them for streams alone. */
static void warn_of_unprotected_keys(const struct policy *policy, const struct warner *warner)
{
    for (size_t i = 0; i < policy->connection_count; i++) {
        const struct connection *connection = &policy->connections[i];
        const struct environment *environment = connection->environment;
        if (environment->needs_approval && !environment->protects_all &&
            connection->protected.count == 0)
            warner_say(warner,
                       "%s:%zu: approvals on connection '%s' cover only streams, so other keys can "
                       "be deleted with none; set 'protect: all' here, or 'protected' there",
                       policy->path, environment->line, connection->name);
    }
}

static bool patterns_overlap(const struct pattern_list *a, const struct pattern_list *b)
{
    for (size_t i = 0; i < a->count; i++) {
        for (size_t j = 0; j < b->count; j++) {
            if (pattern_may_overlap(a->items[i], b->items[j]))
                return true;
        }
    }
    return false;
}

/* Whether some grant of the user's keeps the rule from showing in what `read` allows. */
static bool is_spared(const struct user *user, size_t connection, const struct grant *read,
                      const struct mask_rule *rule)
{
    for (size_t i = 0; i < user->role_count; i++) {
        const struct grant_list *grants = &user->roles[i]->grants;
        for (size_t j = 0; j < grants->count; j++) {
            const struct grant *grant = grants->items[j];
            if (!grant->on_connection[connection] ||
                !(grant->permissions & (grant->deny ? PERMISSION_READ : PERMISSION_UNMASKED)))
                continue;
            if (grant == read || is_whole(grant) ||
                (patterns_cover(&grant->keys, &rule->keys) &&
                 patterns_cover(&grant->channels, &rule->channels)) ||
                (!is_whole(read) && patterns_cover(&grant->keys, &read->keys) &&
                 patterns_cover(&grant->channels, &read->channels)))
                return true;
        }
    }
    return false;
}

/* A rule that would mask what this grant lets the user read, or NULL. */
static const struct mask_rule *mask_over(const struct policy *policy, const struct user *user,
                                         const struct grant *read)
{
    for (size_t i = 0;
         !read->deny && (read->permissions & PERMISSION_READ) && i < policy->mask_count; i++) {
        const struct mask_rule *rule = &policy->masks[i];
        if (!is_whole(read) && !patterns_overlap(&read->keys, &rule->keys) &&
            !patterns_overlap(&read->channels, &rule->channels))
            continue;
        for (size_t c = 0; c < policy->connection_count; c++) {
            if (read->on_connection[c] && rule->on_connection[c] && !is_spared(user, c, read, rule))
                return rule;
        }
    }
    return NULL;
}

/* A program cannot tell a mask from a value, and would act on it. */
static void warn_of_masked_service(const struct policy *policy, const struct user *user,
                                   const struct warner *warner)
{
    for (size_t i = 0; user_is_unattended(user) && !user->expects_masks && i < user->role_count;
         i++) {
        const struct grant_list *grants = &user->roles[i]->grants;
        for (size_t j = 0; j < grants->count; j++) {
            const struct mask_rule *rule = mask_over(policy, user, grants->items[j]);
            if (!rule)
                continue;
            warner_say(
                warner,
                "%s:%zu: the service '%s' would read the mask '%s' in the place of its data, under "
                "the grant on line %zu; narrow that, allow it 'messages.read.unmasked', or set "
                "'expects_masks: true'",
                policy->path, user->line, user->name, rule->name, grants->items[j]->line);
            return;
        }
    }
}

static bool spells_secret_name(const struct policy *policy, const struct grant *grant,
                               const struct pattern_list *patterns)
{
    for (size_t i = 0; i < policy->connection_count; i++) {
        for (size_t j = 0; grant->on_connection[i] && j < patterns->count; j++) {
            struct slice name = pattern_prefix(patterns->items[j]);
            if (slice_equal(name, pattern_source(patterns->items[j])) &&
                secret_name_matches(&policy->connections[i], name) &&
                secret_reach_of_glob(&policy->connections[i], name).probes)
                return true;
        }
    }
    return false;
}

static void warn_of_spelt_secret_names(const struct policy *policy, const struct role *role,
                                       const struct warner *warner)
{
    for (size_t i = 0; i < role->grants.count; i++) {
        const struct grant *grant = role->grants.items[i];
        if (spells_secret_name(policy, grant, &grant->keys) ||
            spells_secret_name(policy, grant, &grant->channels))
            warner_say(
                warner,
                "%s:%zu: this grant spells out one of the 'secret_names', and the trail keeps "
                "the policy's patterns as they are written; use a wider pattern",
                policy->path, grant->line);
    }
}

void lint_policy(const struct policy *policy, time_t now, const struct warner *warner)
{
    struct lint lint = {.policy = policy,
                        .now = now,
                        .holders = memory_new(policy->role_count, sizeof *lint.holders),
                        .approved_request = first_approved_request(policy)};
    find_holders(&lint);
    if (!lint.has_approver)
        warn_of_no_approver(&lint, warner);
    if (lint.supervised_line && !lint.has_supervisor)
        warner_say(warner,
                   "%s:%zu: a supervised user's writes need a person's approval, and no person can "
                   "give one; allow 'approve' to somebody",
                   policy->path, lint.supervised_line);
    warn_of_unprotected_keys(policy, warner);
    for (size_t i = 0; i < policy->role_count; i++) {
        lint_role(&lint, i, warner);
        warn_of_spelt_secret_names(policy, &policy->roles[i], warner);
    }
    free(lint.holders);
    observation_warn(policy, now, warner);
    masks_warn(policy, warner);
    for (size_t i = 0; i < policy->user_count; i++)
        warn_of_masked_service(policy, &policy->users[i], warner);

    for (size_t i = 0; i < policy->mask_count; i++) {
        const struct mask_rule *rule = &policy->masks[i];
        if (!reach_of(policy, rule->on_connection).any)
            warner_say(warner,
                       "%s:%zu: no connection is in the environments of the mask '%s'; correct "
                       "them, or remove the mask",
                       policy->path, rule->line, rule->name);
    }
}
