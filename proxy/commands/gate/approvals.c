/* GATE APPROVALS. Each fresh preview is noted in its request before the list is written, and the
 * list is written from those notes. So an approver is always shown what GATE APPROVE would bind. */
#include <string.h>

#include "policy/decide/cover.h"
#include "policy/secret_name.h"
#include "proxy/commands/gate/subcommands.h"
#include "proxy/resp/frame.h"

enum {
    MAX_FRESH = 16,     /* previews in one list */
    PATIENCE_MS = 5000, /* for all of them together */
};

struct fresh_preview {
    struct ticket id;
    enum preview_rights rights; /* PREVIEW_AS_USER for the user's own request */
    int database;
    struct buffer words;
    struct slice json;            /* a copy, or absent */
    struct ledger_change *change; /* that tells the fleet of it, or NULL */
};

/* What the words of a request show past masks. */
struct unmasking {
    struct slice_list rules;
    struct slice_list keys, channels; /* copies */
    int database;
};

struct state {
    struct unmasking unmasking;
    struct fresh_preview fresh[MAX_FRESH];
    size_t count, taken;
    struct estimate *estimate; /* of fresh[taken] */
    int64_t due_ms;
};

static void release(void *kept)
{
    struct state *state = kept;
    estimate_free(state->estimate);
    slice_list_free(&state->unmasking.rules);
    slice_list_free_copies(&state->unmasking.keys);
    slice_list_free_copies(&state->unmasking.channels);
    for (size_t i = 0; i < state->count; i++) {
        buffer_free(&state->fresh[i].words);
        slice_free(state->fresh[i].json);
        change_release(state->fresh[i].change);
    }
}

static bool wants_stored(const struct invocation *call)
{
    return call->facts->argc == 3 && slice_is(call->facts->argv[2], "STORED");
}

static bool is_wanted(const struct invocation *call, const struct approval *approval)
{
    return call->facts->argc == 2 || wants_stored(call) ||
           slice_equal(call->facts->argv[2], slice_of(approval->ticket.text));
}

static bool is_own(const struct invocation *call, const struct approval *approval)
{
    return strcmp(approval->user, call->asker.user) == 0;
}

static void visit_all(struct invocation *call, approval_visitor *visit, void *context)
{
    approvals_each(call->approvals, &call->actor, call->asker.sign_on, call->loop->now_ms, visit,
                   context);
}

/* ---- Fresh previews. */

static void choose(void *context, const struct approval *approval)
{
    const struct invocation *call = context;
    struct state *state = call->state;
    if (state->count == MAX_FRESH || approval->state != APPROVAL_PENDING ||
        !is_wanted(call, approval))
        return;
    struct fresh_preview *fresh = &state->fresh[state->count];
    *fresh = (struct fresh_preview){.id = approval->ticket, .database = approval->database};
    if (!is_own(call, approval))
        fresh->rights = approval->may_look_up ? PREVIEW_ANY_ELEMENT : PREVIEW_ANY_SIZE;
    state->count += approval_unseal(approval, approval->words, &fresh->words);
}

/* True once each has been taken, has failed, or is out of time. */
static bool take_previews(struct invocation *call, struct state *state)
{
    for (; state->taken < state->count && call->loop->now_ms < state->due_ms; state->taken++) {
        struct fresh_preview *fresh = &state->fresh[state->taken];
        if (!state->estimate)
            state->estimate = estimate_start(call->request, buffer_slice(&fresh->words),
                                             fresh->database, fresh->rights, NULL);
        if (state->estimate && !estimate_await(state->estimate, call->request)) {
            handler_wait(call, state->due_ms);
            return false;
        }
        if (state->estimate)
            fresh->json = slice_copy(estimate_json(state->estimate));
        if (fresh->json.data && fresh->rights != PREVIEW_AS_USER)
            fresh->change = approvals_show(call->approvals, &call->asker, &fresh->id, fresh->json);
        estimate_free(state->estimate);
        state->estimate = NULL;
    }
    return true;
}

/* The approver may go on to approve through another proxy. A note that the store may or may not
 * have taken turns the answer into an error. */
static bool await_fleet(struct invocation *call, struct state *state)
{
    struct fresh_preview *failed = NULL;
    for (struct fresh_preview *fresh = state->fresh; fresh < state->fresh + state->count; fresh++) {
        if (fresh->change && fresh->change->state == CHANGE_WAITING) {
            handler_wait(call, 0);
            return false;
        }
        if (fresh->change && fresh->change->state == CHANGE_FAILED)
            failed = fresh;
    }
    if (failed) {
        handler_hold_answer(call, 0, failed->change);
        failed->change = NULL;
    }
    return true;
}

static struct slice find_fresh(const struct state *state, const struct approval *approval)
{
    for (size_t i = 0; i < state->count && approval->state == APPROVAL_PENDING; i++) {
        if (strcmp(state->fresh[i].id.text, approval->ticket.text) == 0)
            return state->fresh[i].json;
    }
    return SLICE_ABSENT;
}

/* ---- The list. */

static void encode_cost(struct buffer *out, const struct invocation *call,
                        const struct approval *approval)
{
    static const char *const bonds[] = {
        [BINDS_COST] = "cost", [BINDS_NO_LOSS] = "no-loss", [BINDS_WORDS] = "words"};
    bool own = is_own(call, approval);
    const char *approver = own || approval->approver ? approval->approver : call->asker.user;
    struct slice fresh = find_fresh(call->state, approval);
    struct slice preview =
        own && fresh.data
            ? fresh
            : approval_preview_for(approval, own ? approval->approver : call->asker.user);
    bool is_withheld = own && !fresh.data && approval->is_preview_withheld;
    encode_text(out, "preview");
    json_reply_encode(out, call->protocol, is_withheld ? SLICE_ABSENT : preview);
    encode_pair_flag(out, call->protocol, "fresh", fresh.data && slice_equal(fresh, preview));
    encode_pair(out, "binds", bonds[approval_binds(approval, approver)]);
}

/* Whether the actor could read, as stored, every place that the command writes to. `rules` gains
 * the masks that this lifts. */
static bool could_read(const struct actor *actor, const struct facts *command,
                       struct slice_list *rules)
{
    if (command->target_count == 0 || (command->traits & (TRAIT_SCRIPT | TRAIT_UNRESTRICTED))) {
        cover_name_every_rule(rules, actor);
        return rights_read_everything(actor, NULL) &&
               (rules->count == 0 || !rights_lack_reason(actor, NULL));
    }
    for (size_t i = 0; i < command->target_count; i++) {
        const struct target *target = &command->targets[i];
        const struct facts read = {.name = target->channel ? "SUBSCRIBE" : "DUMP"};
        struct rights rights = rights_on_target(actor, &read, target);
        struct cover cover;
        cover_find_with(&cover, actor, &read, target, &rights);
        if (rights_missing(&rights, PERMISSION_VIEW | PERMISSION_READ) ||
            (cover.set.count > 0 && !cover.lifted))
            return false;
        cover_name_rules(rules, &cover, cover_rules_reached(&cover, &read));
    }
    return true;
}

/* What is about to be written is shown only to whoever could then read it. Its own user has no need
 * to unmask it. */
static bool may_see_values(const struct invocation *call, const struct approval *approval,
                           bool has_reason, struct slice_list *rules)
{
    struct actor actor = call->actor;
    actor.database = approval->database;
    actor.has_reason = has_reason;
    bool may = approval->sealed_names.count == 0 && could_read(&actor, &approval->command, rules) &&
               (rules->count == 0 || !is_own(call, approval));
    if (!may)
        slice_list_free(rules);
    return may;
}

static bool would_reason_show_values(const struct invocation *call, const struct approval *approval)
{
    struct slice_list rules = {0};
    bool would = approval->full_text.data && !call->facts->reason.data &&
                 may_see_values(call, approval, true, &rules) && rules.count > 0 &&
                 rights_lack_reason(&call->actor, NULL);
    slice_list_free(&rules);
    return would;
}

static void note_places(struct unmasking *unmasking, const struct approval *approval)
{
    unmasking->database = approval->database;
    for (size_t i = 0; i < approval->command.target_count; i++) {
        const struct target *target = &approval->command.targets[i];
        slice_list_add(target->channel ? &unmasking->channels : &unmasking->keys,
                       slice_copy(target->name));
    }
}

static void encode_full_text(struct buffer *out, const struct invocation *call,
                             const struct approval *approval)
{
    struct unmasking *unmasking = &((struct state *)call->state)->unmasking;
    struct buffer text = {0}, shown = {0}, words = {0};
    size_t count = 0;
    if (approval_unseal(approval, approval->full_text, &text) &&
        may_see_values(call, approval, call->facts->reason.data != NULL, &unmasking->rules)) {
        note_places(unmasking, approval);
        struct slice rest = buffer_slice(&text);
        for (struct slice word; rest.length > 0 && frame_take_text(&rest, &word); count++) {
            buffer_truncate(&shown, 0);
            secret_name_append_word(&shown, call->actor.connection, word, false);
            encode_bulk(&words, buffer_slice(&shown));
        }
    }
    encode_text(out, "words");
    encode_gathered(out, count, &words);
    encode_pair_flag(out, call->protocol, "reason_shows_words",
                     would_reason_show_values(call, approval));
    buffer_free(&shown);
    buffer_free(&text);
}

/* Refuses the request if it returns false. */
static bool record_unmasking(struct invocation *call, const struct unmasking *unmasking)
{
    struct audit_record record = handler_start_record(call, EVENT_READ);
    record.db = (struct audit_number){true, unmasking->database};
    record.args = (struct audit_list){&call->facts->argv[2], 1};
    record.keys = (struct audit_list){slice_list_items(&unmasking->keys), unmasking->keys.count};
    record.channels =
        (struct audit_list){slice_list_items(&unmasking->channels), unmasking->channels.count};
    return handler_unmask(call, &unmasking->rules, &record);
}

static void encode_patterns(struct buffer *out, const char *name, struct pattern_list patterns)
{
    encode_pair_array(out, name, patterns.count);
    for (size_t i = 0; i < patterns.count; i++)
        encode_bulk(out, pattern_source(patterns.items[i]));
}

static void encode_grant(struct buffer *out, int protocol, const struct grant *grant)
{
    encode_map(out, protocol, 5);
    encode_pair_array(out, grant->deny ? "deny" : "allow",
                      (size_t)__builtin_popcount(grant->permissions));
    for (unsigned rest = grant->permissions; rest; rest &= rest - 1)
        encode_text(out, permission_name((enum permission)(rest & -rest)));
    encode_patterns(out, "keys", grant->keys);
    encode_patterns(out, "channels", grant->channels);
    encode_pair_array(out, "databases", grant->database_count);
    for (size_t i = 0; i < grant->database_count; i++)
        encode_integer(out, grant->databases[i]);
    encode_pair_array(out, "commands", grant->commands.count);
    for (size_t i = 0; i < grant->commands.count; i++)
        encode_text(out, grant->commands.items[i]);
}

/* What the role that is asked for gives on this connection now. */
static void encode_grants(struct buffer *out, const struct invocation *call, struct slice name)
{
    const struct policy *policy = call->actor.policy;
    struct grant_list all = {0};
    for (size_t i = 0; i < policy->role_count; i++) {
        if (slice_equal(name, slice_of(policy->roles[i].name)))
            all = policy->roles[i].grants;
    }
    struct buffer grants = {0};
    size_t count = 0;
    for (size_t i = 0; i < all.count; i++) {
        const struct grant *grant = all.items[i];
        if (!grant->on_connection[call->actor.connection->index] ||
            (grant->until && grant->until <= call->actor.now))
            continue;
        encode_grant(&grants, call->protocol, grant);
        count++;
    }
    encode_text(out, "grants");
    encode_gathered(out, count, &grants);
}

static const char *state_name(enum approval_state state)
{
    return state == APPROVAL_PENDING    ? "pending"
           : state == APPROVAL_REJECTED ? "rejected"
                                        : "approved";
}

static void list_approval(void *context, const struct approval *approval)
{
    struct listing *listing = context;
    struct buffer *out = &listing->items;
    const struct invocation *call = listing->call;
    if (!is_wanted(call, approval))
        return;
    listing->count++;
    bool is_rejected = approval->state == APPROVAL_REJECTED && approval->approver;
    bool is_supervised = approval_is_supervised(approval, call->actor.policy);
    bool has_words = is_supervised && call->facts->argc == 3 && !wants_stored(call);
    bool is_role = approval_role_ms(approval) > 0;
    bool has_fields = approval->fields.count > 0;
    encode_map(out, call->protocol,
               (is_rejected ? 14U : 12U) + has_fields + is_supervised + 2U * has_words + is_role);
    encode_pair(out, "id", approval->ticket.text);
    encode_pair(out, "user", approval->user);
    encode_pair_integer(out, "db", approval->database);
    encode_pair(out, "command", approval->command.name);
    encode_pair_array(out, "keys", approval->command.target_count);
    for (size_t i = 0; i < approval->command.target_count; i++)
        encode_bulk(out, approval->command.targets[i].name);
    encode_text(out, "args");
    encode_list(out, &approval->args);
    if (has_fields) {
        encode_text(out, "fields");
        encode_list(out, &approval->fields);
    }
    encode_pair_bulk(out, "reason", approval->reason);
    encode_pair_integer(out, "expires_in", (approval->expires_ms - call->loop->now_ms) / 1000);
    encode_pair(out, "state", state_name(approval->state));
    encode_cost(out, call, approval);
    if (is_role)
        encode_grants(out, call, slice_list_items(&approval->args)[0]);
    if (is_supervised)
        encode_pair_flag(out, call->protocol, "supervised", true);
    if (has_words)
        encode_full_text(out, call, approval);
    if (is_rejected) {
        encode_pair(out, "rejected_by", approval->approver);
        encode_pair_bulk(out, "objection", approval->objection);
    }
}

static void tell_outcome(struct invocation *call, struct slice id)
{
    struct approval_outcome outcome = approvals_outcome(call->approvals, id, call->loop->now_ms);
    struct buffer *out = handler_answer(call);
    encode_map(out, call->protocol, outcome.approver[0] ? 2 : 1);
    encode_pair(out, "state", outcome.state);
    if (outcome.approver[0])
        encode_pair(out, "approver", outcome.approver);
}

void gate_approvals(struct invocation *call)
{
    const struct facts *facts = call->facts;
    if (facts->argc == 4 && slice_is(facts->argv[2], "OUTCOME")) {
        tell_outcome(call, facts->argv[3]);
        return;
    }
    bool names_one = facts->argc == 3 && slice_starts_with(facts->argv[2], SLICE("ap_"));
    if (facts->argc > 2 && !names_one && !wants_stored(call)) {
        gate_misuse(call, "give one request's id, STORED, OUTCOME and an id, or nothing");
        return;
    }
    if (!call->state) {
        struct state *state = handler_keep(call, sizeof *state, release);
        state->due_ms = call->loop->now_ms + PATIENCE_MS;
        if (!wants_stored(call) && approvals_are_current(call->approvals))
            visit_all(call, choose, call);
    }
    if (!take_previews(call, call->state) || !await_fleet(call, call->state))
        return;

    struct listing listing = {.call = call};
    visit_all(call, list_approval, &listing);
    const struct unmasking *unmasking = &((struct state *)call->state)->unmasking;
    if (unmasking->rules.count == 0 || record_unmasking(call, unmasking))
        encode_gathered(handler_answer(call), listing.count, &listing.items);
    else
        buffer_free(&listing.items);
}
