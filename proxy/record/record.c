#include "proxy/record/record.h"

#include "policy/command/describe.h"
#include "policy/decide/cover.h"
#include "policy/decide/explain.h"
#include "policy/decide/on_request.h"
#include "proxy/impact/growth.h"
#include "proxy/impact/probe.h"
#include "proxy/reply/rewrite.h"
#include "proxy/resp/frame.h"

/* A record, and the lists that it borrows. */
struct draft {
    const struct author *who;
    struct audit_record record;
    struct slice_list keys, channels, args, touched, fields;
    struct reading reach;      /* what no reply tells, and the fields */
    const struct facts *named; /* a person's command, whose fields are recorded */
    struct buffer effect;
    struct buffer *json; /* gains the record as stored, if set */
};

static struct audit_list list_of(const struct slice_list *list)
{
    return (struct audit_list){slice_list_items(list), list->count};
}

struct audit_record record_start(const struct author *who, enum audit_event event)
{
    const struct actor *actor = &who->actor;
    return (struct audit_record){
        .event = event,
        .user = actor->user ? actor->user->name : "unknown",
        .service = actor->user && actor->user->service,
        .supervised = actor->user && actor->user->supervised,
        .address = who->address,
        .via = who->via,
        .client = who->client,
        .origin = actor->connection,
        .connection = actor->connection->name,
        .environment = actor->connection->environment->name,
    };
}

static void draft_start(struct draft *draft, const struct author *who, enum audit_event event,
                        const struct facts *facts)
{
    *draft = (struct draft){.who = who, .record = record_start(who, event)};
    draft->record.db = (struct audit_number){true, who->actor.database};
    draft->record.command = facts->name ? facts->name : "unknown";
    if (!who->actor.user)
        return; /* a stranger's words stay out of the trail */
    draft->named = user_is_unattended(who->actor.user) ? NULL : facts;

    for (size_t i = 0; i < facts->target_count; i++) {
        const struct target *target = &facts->targets[i];
        /* MOVE names one key in two databases. */
        if (target->database == CURRENT_DATABASE ||
            !slice_equal(target->name, facts->targets[0].name))
            slice_list_add(target->channel ? &draft->channels : &draft->keys, target->name);
    }
    if (facts->script_sha1[0])
        slice_list_add(&draft->args, slice_of(facts->script_sha1));
    facts_list_recorded(facts, &draft->args);
}

static uint64_t draft_submit(struct draft *draft, unsigned options)
{
    draft->record.keys = list_of(&draft->keys);
    draft->record.channels = list_of(&draft->channels);
    draft->record.args = list_of(&draft->args);
    draft->record.touched = list_of(&draft->touched);
    if (draft->named) {
        reading_note_named_fields(&draft->reach, draft->named);
        reading_list_fields(&draft->reach, &draft->fields);
    }
    draft->record.fields = list_of(&draft->fields);
    if (buffer_length(&draft->effect) > 0)
        draft->record.effect = buffer_slice(&draft->effect);
    uint64_t seq = audit_writer_append(draft->who->audit, &draft->record, options, draft->json);
    buffer_free(&draft->effect);
    reading_free(&draft->reach);
    slice_list_free(&draft->keys);
    slice_list_free(&draft->channels);
    slice_list_free(&draft->args);
    slice_list_free(&draft->touched);
    slice_list_free(&draft->fields);
    return seq;
}

const char *record_access(const struct action *action)
{
    if (action->obligations->access[0])
        return action->obligations->access;
    if (action->who.actor.user->granted_count == 0)
        return NULL;
    const struct granted_role *needed = on_request_role_needed(&action->who.actor, action->facts);
    return needed ? needed->id : NULL;
}

static void draft_with_reason(struct draft *draft, enum audit_event event,
                              const struct action *action)
{
    draft_start(draft, &action->who, event, action->facts);
    draft->record.reason = action->reason;
    draft->record.reason_source = explain_reason_source(action->reason_source);
    if (event != EVENT_REFUSAL && action->who.actor.user)
        draft->record.access = record_access(action);
}

static void draft_command(struct draft *draft, enum audit_event event, const struct action *action)
{
    draft_with_reason(draft, event, action);
    draft->record.node = action->node;
    draft->record.destructive = action->obligations->destructive;
    draft->record.approver = action->approver;
    draft->record.note = action->token;
    draft->record.intent = action->intent_seq;
    draft->record.has_plain_args = action->has_plain_args;
}

static void draft_reading(struct draft *draft, const struct reading *reading)
{
    draft->record.count = (struct audit_number){reading->counted, (int64_t)reading->count};
    draft->record.masked = list_of(&reading->masked);
    draft->record.unmasked = list_of(&reading->unmasked);
    draft->record.possible = reading->possible;
    draft->record.ids = list_of(&reading->ids);
    draft->record.lifted = user_is_unattended(draft->who->actor.user) ? 0 : reading->lifted;
    if (buffer_length(&reading->fields) > 0)
        buffer_append(&draft->reach.fields, buffer_slice(&reading->fields));
}

static void draft_touched(struct draft *draft, const struct action *action)
{
    const struct facts *facts = action->facts;
    if (!(facts->traits & TRAIT_WRITE) || facts->fields.count == 0)
        return;
    struct cover cover;
    cover_find(&cover, &action->who.actor, facts, facts->targets);
    cover_name_rules(&draft->touched, &cover, cover_rules_reached(&cover, facts));
}

/* The answer to a person's login or refusal waits for its record. But while the trail takes no
 * work, people must still get in, and be told why. */
static unsigned urgency_for(const struct author *who)
{
    const struct user *user = who->actor.user;
    return user && !user_is_unattended(user) &&
                   audit_state_takes_work(audit_writer_state(who->audit))
               ? AUDIT_URGENT
               : 0;
}

uint64_t record_login(const struct author *who, const char *command, const char *failure,
                      struct slice certificate_serial, bool folds)
{
    struct audit_record record = record_start(who, EVENT_LOGIN);
    record.command = command;
    record.outcome = failure ? "refused" : "ok";
    record.cause = failure ? "WRONGPASS" : NULL;
    record.note = failure ? failure : command ? NULL : "by certificate";
    record.serial = certificate_serial;
    /* Unknown names share one fold, so a wait for a failure's record would show who exists. */
    unsigned urgency = failure ? 0 : urgency_for(who);
    uint64_t seq =
        audit_writer_append(who->audit, &record, urgency | (folds ? AUDIT_FOLD : 0), NULL);
    return urgency ? seq : 0;
}

uint64_t record_refusal(const struct action *action, const char *code, const char *summary)
{
    struct draft draft;
    draft_command(&draft, EVENT_REFUSAL, action);
    draft.record.outcome = "refused";
    draft.record.cause = code;
    draft.record.note = summary;
    if (action->who.actor.user && action->facts->reason.data) {
        draft.record.reason = action->facts->reason;
        draft.record.reason_source = "given";
    }
    unsigned urgency = urgency_for(&action->who);
    uint64_t seq = draft_submit(&draft, urgency | (action->intent_seq ? 0 : AUDIT_FOLD));
    return urgency ? seq : 0;
}

/* For a record that no reply informs: names every rule that the command lifts. */
static void draft_reach(struct draft *draft, const struct action *action)
{
    if (!action->obligations->unmasked)
        return;
    reading_note_exposure(&draft->reach, &action->who.actor, action->facts,
                          action->obligations->reaches_everything);
    draft->record.unmasked = list_of(&draft->reach.unmasked);
    draft->record.possible = draft->reach.possible;
}

uint64_t record_intent(struct action action)
{
    struct draft draft;
    draft_command(&draft, EVENT_INTENT, &action);
    draft_reach(&draft, &action);
    return draft_submit(&draft, AUDIT_URGENT);
}

/* Scripts can put stored values into errors, even into the first word. */
const char *record_error_code(struct slice line)
{
    static const char *const codes[] = {
        "ASK",       "BUSY",       "BUSYGROUP", "BUSYKEY",    "CLUSTERDOWN", "CROSSSLOT", "ERR",
        "EXECABORT", "INVALIDOBJ", "IOERR",     "LOADING",    "MASTERDOWN",  "MISCONF",   "MOVED",
        "NOAUTH",    "NOGROUP",    "NOPERM",    "NOREPLICAS", "NOSCRIPT",    "NOTBUSY",   "OOM",
        "READONLY",  "TRYAGAIN",   "UNBLOCKED", "UNKILLABLE", "WRONGTYPE",
    };
    struct slice word = {0};
    slice_split(&line, ' ', &word);
    for (size_t i = 0; i < COUNT_OF(codes); i++) {
        if (slice_equal(word, slice_of(codes[i])))
            return codes[i];
    }
    return "unknown";
}

static enum audit_event event_of(const struct facts *facts)
{
    if (facts->traits & TRAIT_ADMIN)
        return EVENT_ADMIN;
    return facts->traits & TRAIT_WRITE ? EVENT_WRITE : EVENT_READ;
}

static uint64_t submit_with_kind(struct draft *draft, const struct facts *facts, unsigned options)
{
    struct audit_kind kind = {.record_repeats = draft->who->actor.user->record != RECORD_SUMMARY};
    shape_set_add_names(&kind.keys, slice_list_items(&draft->keys), draft->keys.count);
    shape_set_add_names(&kind.channels, slice_list_items(&draft->channels), draft->channels.count);
    if ((facts->traits & TRAIT_SCRIPT) && draft->args.count > 0)
        kind.script = slice_list_items(&draft->args)[0];
    draft->record.kind = &kind;
    uint64_t seq = draft_submit(draft, options | AUDIT_SUMMARY);
    draft->record.kind = NULL;
    shape_set_free(&kind.keys);
    shape_set_free(&kind.channels);
    return seq;
}

static bool has_stated_reason(enum reason_source source)
{
    return source == REASON_GIVEN || source == REASON_TOKEN;
}

/* Submits the record of what a command did or showed, and returns the `seq` that its reply must
 * wait for, or 0. A repeat waits for the first of its kind, which may not be on disk yet. */
static uint64_t submit_result(struct draft *draft, const struct action *action)
{
    const struct obligations *obligations = action->obligations;
    bool unmasked = draft->record.unmasked.count > 0;
    if (unmasked && !user_is_unattended(action->who.actor.user) && draft->record.lifted == 0)
        draft->record.lifted = 1;
    unsigned options = unmasked || obligations->durable ? AUDIT_URGENT : 0;
    bool by_kind =
        (action->who.actor.user->record == RECORD_SUMMARY || (obligations->durable && !unmasked)) &&
        decide_may_summarize(action->who.actor.user, action->facts, obligations) &&
        !action->intent_seq && !has_stated_reason(action->reason_source);
    uint64_t seq =
        by_kind ? submit_with_kind(draft, action->facts, options) : draft_submit(draft, options);
    return options & AUDIT_URGENT ? seq : 0;
}

uint64_t record_outcome(const struct action *action, const struct result *result,
                        struct buffer *json)
{
    bool failed = result->reply.data && frame_is_error(result->reply);
    struct draft draft;
    draft_command(&draft, event_of(action->facts), action);
    draft.record.outcome = !result->reply.data ? "unknown" : failed ? "error" : "ok";
    if (failed)
        draft.record.cause = record_error_code(frame_error_text(result->reply));
    if (result->reading)
        draft_reading(&draft, result->reading);
    else if (!failed)
        draft_reach(&draft, action);
    if (!failed)
        draft_touched(&draft, action);
    if (result->effect)
        buffer_append(&draft.effect, slice_of(result->effect));
    else
        effect_write(&draft.effect, action->facts, result->probes, result->trim, result->reply);
    draft.json = has_stated_reason(action->obligations->reason_source) ? json : NULL;
    return submit_result(&draft, action);
}

uint64_t record_message(const struct action *subscription, const struct reading *reading)
{
    struct draft draft;
    draft_with_reason(&draft, EVENT_READ, subscription);
    draft.record.node = subscription->node;
    draft.record.outcome = "ok";
    draft.record.note = "a message";
    draft_reading(&draft, reading);
    return submit_result(&draft, subscription);
}

uint64_t record_tail(struct action action)
{
    struct explanation rules;
    explain_verdict(&rules, &action.who.actor, action.facts,
                    &(struct verdict){.ruling = RULING_ALLOWED});

    struct draft draft;
    draft_with_reason(&draft, EVENT_TAIL, &action);
    draft.record.outcome = "ok";
    draft.record.note = "reads without consuming";
    draft.record.masked = list_of(&rules.masked);
    draft.record.unmasked = list_of(&rules.unmasked);
    draft.record.possible = rules.unmasked.count > 0;
    uint64_t seq = draft_submit(&draft, AUDIT_URGENT);
    explanation_free(&rules);
    return seq;
}

uint64_t record_token(const struct author *who, const struct facts *start, struct slice reason,
                      const char *note)
{
    struct draft draft;
    draft_start(&draft, who, EVENT_TOKEN, start);
    draft.record.outcome = "ok";
    draft.record.reason = reason;
    draft.record.reason_source = "token";
    draft.record.note = note;
    return draft_submit(&draft, AUDIT_URGENT);
}

static void name_request(struct audit_record *record, const struct approval *approval)
{
    static const char *const states[] = {
        [APPROVAL_PENDING] = "pending",  [APPROVAL_GRANTED] = "approved",
        [APPROVAL_CLAIMED] = "approved", [APPROVAL_REJECTED] = "rejected",
        [APPROVAL_SPENT] = "ended",
    };
    bool is_void = approval->state == APPROVAL_CLAIMED && approval->is_void;
    /* The request has a pseudonym for its glob, unless its sample showed that to be harmless. */
    record->has_plain_args = approval->command.traits & TRAIT_REMOVES_MATCHES;
    record->request = approval->ticket.text;
    record->state = states[is_void ? APPROVAL_PENDING : approval->state];
    record->requester = approval->user;
}

uint64_t record_approval(const struct author *who, const struct approval *approval)
{
    bool rejected = approval->state == APPROVAL_REJECTED;
    struct error note;
    if (approval->state == APPROVAL_PENDING)
        error_set(&note, "%s requested", approval->ticket.text);
    else if (!approval->approver)
        error_set(&note, "%s requested, and granted without approval", approval->ticket.text);
    else
        error_set(&note, "%s, requested by %s, %s", approval->ticket.text, approval->user,
                  rejected ? "rejected" : "approved");

    struct draft draft;
    draft_start(&draft, who, EVENT_APPROVAL, &approval->command);
    draft.record.db.value = approval->database;
    for (size_t i = 0; i < approval->args.count; i++)
        slice_list_add(&draft.args, slice_list_items(&approval->args)[i]);
    for (size_t i = 0; i < approval->fields.count; i++)
        slice_list_add(&draft.fields, slice_list_items(&approval->fields)[i]);
    draft.record.destructive = approval_role_ms(approval) == 0 && !approval->is_plain_write;
    draft.record.outcome = rejected ? "refused" : "ok";
    draft.record.reason = rejected ? approval->objection : approval->reason;
    draft.record.approver = rejected ? NULL : approval->approver;
    draft.record.note = note.text;
    name_request(&draft.record, approval);
    struct buffer cost = {0};
    growth_append_counts(&cost, approval_preview_for(approval, approval->approver));
    draft.record.cost = buffer_slice(&cost);
    uint64_t seq = draft_submit(&draft, AUDIT_URGENT);
    buffer_free(&cost);
    return seq;
}

static uint64_t submit_change(struct audit_writer *audit, struct audit_record *record,
                              const struct approval *approval, const char *note)
{
    record->db = (struct audit_number){true, approval->database};
    record->command = approval->command.name;
    record->args = list_of(&approval->args);
    record->outcome = "ok";
    record->reason = approval->reason;
    record->note = note;
    return audit_writer_append(audit, record, AUDIT_URGENT, NULL);
}

uint64_t record_cancellation(const struct author *who, const struct approval *approval,
                             bool is_revoked)
{
    struct error note;
    if (is_revoked)
        error_set(&note, "%s, held by %s, revoked", approval->ticket.text, approval->user);
    else
        error_set(&note, "%s cancelled", approval->ticket.text);
    struct slice_list keys = {0};
    for (size_t i = 0; i < approval->command.target_count; i++)
        slice_list_add(&keys, approval->command.targets[i].name);
    struct audit_record record = record_start(who, EVENT_APPROVAL);
    record.keys = list_of(&keys);
    name_request(&record, approval);
    record.state = is_revoked ? "revoked" : "cancelled";
    uint64_t seq = submit_change(who->audit, &record, approval, note.text);
    slice_list_free(&keys);
    return seq;
}

uint64_t record_approval_change(struct audit_writer *audit, const struct approval *approval,
                                const char *change)
{
    struct error note = error_of("%s %s", approval->ticket.text, change);
    struct audit_record record = {
        .event = EVENT_APPROVAL, .user = approval->user, .connection = approval->connection};
    name_request(&record, approval);
    return submit_change(audit, &record, approval, note.text);
}

uint64_t record_token_change(struct audit_writer *audit, const struct token_summary *token,
                             const char *change)
{
    struct error note = error_of("%s %s", token->id, change);
    struct audit_record record = {.event = EVENT_TOKEN,
                                  .user = token->user,
                                  .connection = token->connection,
                                  .db = {true, token->database},
                                  .outcome = "ok",
                                  .reason = token->reason,
                                  .note = note.text};
    return audit_writer_append(audit, &record, AUDIT_URGENT, NULL);
}
