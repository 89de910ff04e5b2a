#include "proxy/session/approval_cost.h"

#include <stdlib.h>
#include <string.h>

#include "policy/base/text.h"
#include "policy/command/selection.h"
#include "policy/secret_name.h"
#include "proxy/impact/growth.h"
#include "proxy/impact/inquiry.h"
#include "proxy/resp/frame.h"
#include "proxy/session/cap.h"
#include "proxy/session/estimate.h"
#include "proxy/session/guard.h"
#include "proxy/session/session.h"
#include "proxy/session/trail.h"

enum {
    FRESH_FOR_MS = 1000, /* from the last preview to the sending */
    MAX_ROUNDS = 3,
};

struct approval_cost {
    /* The preview in hand, and what it is of. */
    struct estimate *estimate;
    struct buffer words;
    int database;
    enum preview_rights rights;

    /* For a capped trim: see guard_try_write(). */
    bool has_tried_write;
    struct buffer write_refusal;

    /* The stage's progress. A round previews every approved command of the request. */
    unsigned rounds;
    struct slot *unchecked;
    int64_t stale_ms; /* or 0, until a command has been checked in this round */
};

static struct approval_cost *cost_of(struct request *request)
{
    if (!request->cost)
        request->cost = memory_new(1, sizeof *request->cost);
    return request->cost;
}

static void forget_preview(struct approval_cost *cost)
{
    estimate_free(cost->estimate);
    cost->estimate = NULL;
    buffer_free(&cost->words);
}

void approval_cost_free(struct approval_cost *cost)
{
    forget_preview(cost);
    buffer_free(&cost->write_refusal);
    free(cost);
}

/* True once `estimate` is the command's and is done, or is NULL for a command with no preview. */
static bool await_preview(struct request *request, const struct command *command,
                          enum preview_rights rights)
{
    struct approval_cost *cost = cost_of(request);
    struct buffer words = {0};
    estimate_write_words(&words, &command->facts);
    /* In a transaction, another command may be the one in question once a wait is over. */
    if (cost->database != command->database || cost->rights != rights ||
        !slice_equal(buffer_slice(&cost->words), buffer_slice(&words)))
        forget_preview(cost);
    buffer_free(&cost->words);
    cost->words = words;
    cost->database = command->database;
    cost->rights = rights;

    if (!cost->estimate) {
        if (!estimate_is_possible(request, buffer_slice(&words), cost->database, rights))
            return true;
        if (!request_await_turn(request))
            return false;
        /* The reason may be what lets GATE DELETE see secret names. */
        cost->estimate = estimate_start(request, buffer_slice(&words), cost->database, rights,
                                        rights == PREVIEW_AS_USER ? command : NULL);
    }
    return !cost->estimate || estimate_await(cost->estimate, request);
}

/* Whether no approver could ever be shown this preview: the Redis account may not take it, or a
 * request has no room for it. Any other failure, such as a key of the wrong type, can pass. */
static bool is_never_shown(const struct estimate *estimate)
{
    return !estimate || estimate_json(estimate).length > MAX_PREVIEW_BYTES ||
           slice_starts_with(estimate_error(estimate), SLICE("NOPERM"));
}

/* ---- A new request. */

/* `subcommand` may be NULL. */
static bool may_read_targets(const struct actor *actor, const struct facts *facts, const char *name,
                             const char *subcommand)
{
    struct slice words[3] = {slice_of(name), slice_of(subcommand)};
    size_t count = subcommand ? 3 : 2;
    for (size_t i = 0; i < facts->target_count; i++) {
        words[count - 1] = facts->targets[i].name;
        if (!inquiry_is_open_to(actor, &facts->targets[i], words, count))
            return false;
    }
    return true;
}

/* Whether the requester could have asked for all the sizes that the preview gives. */
static bool may_see_sizes(const struct actor *actor, const struct facts *facts)
{
    static const char *const lengths[] = {"HLEN", "LLEN", "SCARD", "ZCARD"};
    if (facts->target_count == 0) { /* a flush */
        struct rights rights = facts->traits & TRAIT_ONE_DATABASE ? rights_in_database(actor, facts)
                                                                  : rights_everywhere(actor, facts);
        return !rights_missing(&rights, PERMISSION_VIEW);
    }
    bool may = may_read_targets(actor, facts, "MEMORY", "USAGE");
    for (size_t i = 0; may && !(facts->traits & TRAIT_STREAM) && i < COUNT_OF(lengths); i++)
        may = may_read_targets(actor, facts, lengths[i], NULL);
    return may;
}

/* A request must not test a guess at a member or a score, unless its user may read all of the key.
 * GATE DELETE passes over the keys that its user may not destroy, so only that user can preview it.
 */
static enum preview_rights rights_for(const struct actor *actor, const struct facts *facts)
{
    if (facts->kind == KIND_GATE)
        return PREVIEW_AS_USER;
    return may_read_targets(actor, facts, "DUMP", NULL) ? PREVIEW_ANY_ELEMENT : PREVIEW_ANY_SIZE;
}

/* The glob of a GATE DELETE, if the sample that its approver is shown proves it harmless. */
static struct slice find_plain_glob(const struct request *request, const struct facts *facts)
{
    struct slice glob = selection_of(facts).glob;
    struct slice_list sample = {0};
    estimate_list_names(request->cost->estimate, &sample);
    bool is_plain = secret_glob_is_plain(request->session->connection, glob,
                                         slice_list_items(&sample), sample.count);
    slice_list_free(&sample);
    return is_plain ? glob : SLICE_ABSENT;
}

bool approval_cost_foresee(struct request *request, const struct command *command,
                           struct approval_order *order)
{
    const struct facts *facts = &command->facts;
    if (facts->target_count > MAX_APPROVAL_KEYS)
        return true;
    struct actor actor = session_actor(request->session, command->database);
    enum preview_rights rights = rights_for(&actor, facts);
    if (!await_preview(request, command, rights))
        return false;
    const struct approval_cost *cost = request->cost;
    if (!cost->estimate)
        return true;
    order->preview = estimate_json(cost->estimate);
    if (facts->traits & TRAIT_REMOVES_MATCHES)
        order->plain_glob = find_plain_glob(request, facts);
    if (rights == PREVIEW_AS_USER)
        return true;
    order->words = buffer_slice(&cost->words);
    order->may_look_up = rights == PREVIEW_ANY_ELEMENT;
    order->has_no_preview = is_never_shown(cost->estimate);
    order->is_preview_withheld =
        !estimate_is_possible(request, order->words, command->database, PREVIEW_AS_USER) ||
        !may_see_sizes(&actor, facts);
    return true;
}

/* ---- The stage. */

/* GATE DELETE counts for itself, before it removes anything. */
static bool needs_check(const struct command *command)
{
    const struct approval *approval = command ? command->claims.approval : NULL;
    if (!approval || (command->facts.traits & TRAIT_REMOVES_MATCHES))
        return false;
    enum approval_bond bond = approval_binds(approval, approval->approver);
    return bond == BINDS_COST ? !cap_applies(&command->facts) : bond == BINDS_NO_LOSS;
}

/* An approved command on one key, like an acknowledgement, brings no data in from elsewhere. */
static bool may_add_to(const struct command *command, const struct map *keys)
{
    const struct facts *facts = &command->facts;
    if (!(facts->traits & TRAIT_WRITE) || strcmp(facts->name, "XACK") == 0)
        return false;
    if ((facts->traits & (TRAIT_SCRIPT | TRAIT_ADMIN)) || facts->target_count == 0 ||
        keys->count == 0)
        return true;
    if (command->claims.approval && facts->target_count == 1 && strcmp(facts->name, "MOVE") != 0)
        return false;
    for (size_t i = 0; i < facts->target_count; i++) {
        if ((facts->targets[i].access & ACCESS_WRITE) && map_get(keys, facts->targets[i].name))
            return true;
    }
    return false;
}

/* No preview can see what the earlier commands of a transaction are going to do. */
static bool follows_write_to_its_keys(struct request *request, struct command *command)
{
    const struct slot *slot = request_slots(request);
    if (slot->command == command)
        return false;
    struct map keys = {0};
    for (size_t i = 0; i < command->facts.target_count; i++) {
        if (command->facts.targets[i].access & (ACCESS_DESTROY | ACCESS_REMOVE | ACCESS_WRITE))
            map_put(&keys, command->facts.targets[i].name, command);
    }
    while (slot->command && slot->command != command && !may_add_to(slot->command, &keys))
        slot = slot->next;
    map_clear(&keys, NULL);
    return slot->command != command;
}

static struct step refuse_unknown_cost(struct refusal *refusal, const char *cause,
                                       const char *advice)
{
    refusal->verdict = (struct verdict){0};
    verdict_refuse(&refusal->verdict, "ERR", "cost not known",
                   "the cost of %s cannot be compared with what was approved: %s. Nothing ran, and "
                   "the approval stands. %s",
                   refusal->command->facts.name, cause, advice);
    return REFUSED;
}

static void record_reopening(void *context, const struct approval *approval)
{
    struct request *request = context;
    uint64_t seq = record_approval_change(session_audit(request->session), approval,
                                          "is pending again, since its cost has grown");
    request->change = approval_publish(approval, seq);
}

/* The refusal gives no count, since the requester may lack `view`. */
static struct step send_back(struct request *request, struct refusal *refusal, enum growth growth)
{
    static const char *const changes[] = {
        [GROWTH_OVER_A_TENTH] = "cost over a tenth more than was approved",
        [GROWTH_REACHES_GROUP] = "take work from a group that it spared when it was approved",
        [GROWTH_REACHES_TYPE] = "reach a key of another type than was approved",
    };
    struct command *command = refusal->command;
    refusal->verdict = (struct verdict){0};
    verdict_refuse(&refusal->verdict, "NEEDAPPROVAL", "cost has grown",
                   "%s would now %s. Nothing ran, and the request is pending again. Have a second "
                   "user look at GATE APPROVALS and run GATE APPROVE %s, then repeat this command",
                   command->facts.name, changes[growth], command->claims.approval->ticket.text);
    claims_reopen_approval(&command->claims, session_loop(request->session)->now_ms,
                           record_reopening, request);
    return REFUSED;
}

static struct step check_command(struct request *request, struct refusal *refusal)
{
    struct command *command = refusal->command;
    struct approval_cost *cost = request->cost;
    if (!cost->estimate && follows_write_to_its_keys(request, command))
        return refuse_unknown_cost(refusal,
                                   "an earlier command of the transaction may write to its keys",
                                   "Send it first in the transaction, or alone");
    bool may_look_up = command->claims.approval->may_look_up;
    if (!await_preview(request, command, may_look_up ? PREVIEW_ANY_ELEMENT : PREVIEW_ANY_SIZE))
        return WAIT_FOR(request->wait);

    struct slice bound = approval_bound_cost(command->claims.approval);
    if (!bound.data && is_never_shown(cost->estimate))
        return refuse_unknown_cost(refusal, "no preview of it can be shown any more",
                                   "Withdraw it with GATE CANCEL, and ask again");
    struct slice now = cost->estimate ? estimate_json(cost->estimate) : SLICE_ABSENT;
    if (!now.data) {
        struct slice error = cost->estimate ? estimate_error(cost->estimate) : SLICE("none exists");
        struct error cause = error_of("its preview failed (%s)", text_excerpt(error).text);
        return refuse_unknown_cost(refusal, cause.text, "Repeat it once that is mended");
    }
    enum growth growth = growth_between(bound.data ? bound : SLICE("{}"), now);
    if (growth != GROWTH_TOLERATED)
        return send_back(request, refusal, growth);
    cost->stale_ms = estimate_taken_ms(cost->estimate) + FRESH_FOR_MS;
    forget_preview(cost);
    return DONE;
}

static struct step finish_round(struct request *request, struct refusal *refusal)
{
    struct approval_cost *cost = request->cost;
    for (; cost->unchecked; cost->unchecked = cost->unchecked->next) {
        if (!needs_check(cost->unchecked->command))
            continue;
        refusal->command = cost->unchecked->command;
        struct step step = check_command(request, refusal);
        if (step.kind != STEP_DONE)
            return step;
    }
    refusal->command = request->command;
    return DONE;
}

static void take_trial_write(struct request *request, void *context, struct slice reply)
{
    (void)context;
    if (!guard_met_no_writes(reply))
        return;
    buffer_append(&request->cost->write_refusal, frame_error_text(reply));
    binding_note_error(&request->pipeline->binding, frame_error_text(reply));
}

/* One trial speaks for all the capped trims of a transaction. */
static struct step check_writable(struct request *request, struct refusal *refusal)
{
    struct approval_cost *cost = request->cost;
    struct slot *slot = cost->has_tried_write ? NULL : request_slots(request);
    while (slot && !(slot->command && cap_may_bind(request->session, slot->command) &&
                     cap_applies(&slot->command->facts)))
        slot = slot->next;
    cost->has_tried_write = true;
    if (slot && guard_try_write(request, slot->command->facts.argv[1], take_trial_write, NULL))
        return WAIT_FOR(WAIT_SUBREQUEST);

    struct slice line = buffer_slice(&cost->write_refusal);
    if (line.length == 0)
        return DONE;
    refusal->verdict = (struct verdict){0};
    verdict_refuse(&refusal->verdict, record_error_code(line), "Redis takes no writes", "-");
    error_set(&refusal->verdict.message, "%s", buffer_string(&cost->write_refusal));
    refusal->verdict.cause = CAUSE_REDIS;
    return REFUSED;
}

struct step approval_cost_check(struct request *request, struct refusal *refusal)
{
    struct approval_cost *cost = cost_of(request);
    struct step step = check_writable(request, refusal);
    if (step.kind != STEP_DONE)
        return step;
    for (;;) {
        step = finish_round(request, refusal);
        bool is_stale =
            cost->stale_ms != 0 && session_loop(request->session)->now_ms > cost->stale_ms;
        if (step.kind != STEP_DONE || (cost->rounds > 0 && !is_stale))
            return step;
        if (cost->rounds++ == MAX_ROUNDS)
            return refuse_unknown_cost(refusal, "it was held up after each of three previews",
                                       "Retry when Redis is less busy");
        forget_preview(cost);
        cost->unchecked = request_slots(request);
        cost->stale_ms = 0;
    }
}
