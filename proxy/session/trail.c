#include "proxy/session/trail.h"

#include "proxy/session/cap.h"
#include "proxy/session/session.h"

/* Past these, successful logins are folded like failed ones. */
enum {
    MAX_LOGINS_PER_SESSION = 4,
    MAX_LOGINS_PER_SECOND = 100,       /* on one worker */
    MAX_SUMMARY_LOGINS_PER_SECOND = 4, /* likewise: some programs connect for each request */
};

bool trail_can_record(const struct session *session, const struct facts *command,
                      struct verdict *verdict)
{
    enum audit_state state = audit_writer_state(session_audit(session));
    if (state == AUDIT_FULL)
        return verdict_refuse(verdict, "NOAUDIT", "trail full",
                              "%s needs a record, and the audit trail is full. Retry once an "
                              "operator has made room for it",
                              command->name);
    return state != AUDIT_FAILED ||
           verdict_refuse(verdict, "NOAUDIT", "trail failing",
                          "%s needs a record, and the audit trail cannot be written. Retry once an "
                          "operator has mended the disk",
                          command->name);
}

struct author trail_author(const struct session *session, struct actor actor)
{
    return (struct author){session_audit(session), actor, session->entry.peer.address,
                           session->front_end->via, session->entry.id};
}

/* A command that was never sent names a node only while there is a link to one. */
static const char *node_of(const struct command *command)
{
    const struct request *request = command->request;
    return request ? binding_node(&request->pipeline->binding, request->state == REQUEST_RECEIVED)
                   : NULL;
}

static const char *note_of(const struct command *command)
{
    if (command != command_whole(command))
        return command->deletion->note;
    return command->claims.token ? token_name(command->claims.token) : NULL;
}

struct action trail_action(const struct session *session, const struct command *command)
{
    const struct approval *approval = command_whole(command)->claims.approval;
    return (struct action){
        .who = trail_author(session, command_actor(session, command)),
        .facts = &command->facts,
        .obligations = &command->obligations,
        .reason = command->reason,
        .reason_source = command_reason_source(command),
        .node = node_of(command),
        .approver = approval ? approval->approver : NULL,
        .token = note_of(command),
        .intent_seq = command->intent_seq,
        .has_plain_args = command->deletion && command->deletion->glob == GLOB_PLAIN,
    };
}

const char *trail_access(const struct session *session, const struct command *command)
{
    if (!command->obligations.access[0] && session->user->granted_count == 0)
        return NULL; /* as for nearly every write */
    struct action action = trail_action(session, command);
    return record_access(&action);
}

void trail_needs(const struct session *session, struct command *command)
{
    command->obligations.observed = false;
    struct action action = trail_action(session, command);
    record_needs(&action);
}

static void hold_answer(const struct command *command, uint64_t seq)
{
    if (command->request && seq > command->request->durable_seq)
        command->request->durable_seq = seq;
}

/* Logging in needs no grant, so anyone with a password could fill the trail that way. */
static bool is_login_a_repeat(struct session *session, const struct user *user)
{
    struct session_group *group = session->group;
    int64_t second = group->loop->now_ms / 1000;
    if (group->login_second != second)
        group->logins = 0;
    group->login_second = second;
    bool repeats = session->login.recorded >= MAX_LOGINS_PER_SESSION;
    session->login.recorded += !repeats;
    return repeats ||
           ++group->logins > (user->record == RECORD_SUMMARY ? MAX_SUMMARY_LOGINS_PER_SECOND
                                                             : MAX_LOGINS_PER_SECOND);
}

void trail_login(struct session *session, const struct command *command, const struct user *user,
                 const char *failure)
{
    struct author who = trail_author(session, session_actor(session, 0));
    who.actor.user = user;
    meters_add(session->meters, METER_FAILED_LOGINS, failure != NULL);
    bool folds = failure || audit_writer_state(who.audit) != AUDIT_READY ||
                 (user && is_login_a_repeat(session, user));
    struct buffer serial = {0};
    if (!command && !failure)
        session->front_end->append_certificate_serial(session, &serial);
    uint64_t seq = record_login(&who, command ? command->facts.name : NULL, failure,
                                buffer_slice(&serial), folds);
    buffer_free(&serial);
    if (command)
        hold_answer(command, seq);
    else if (seq)
        session_write(session, SLICE(""), seq); /* which holds the first answer */
}

void trail_refusal(const struct session *session, struct command *command,
                   const struct verdict *verdict)
{
    struct action action = trail_action(session, command);
    meters_add(session->meters, METER_BUDGET_REFUSALS, strcmp(verdict->code, "NOBUDGET") == 0);
    command->settled = true;
    hold_answer(command, record_refusal(&action, verdict->code, verdict->summary));
}

void trail_given_up(const struct session *session, struct command *command)
{
    if (command->deletion && command->deletion->has_started)
        trail_outcome(session, command, SLICE_ABSENT, NULL);
    else
        trail_refusal(session, command,
                      &(struct verdict){.code = "ERR", .summary = "given up before it was sent"});
}

static void count_reading(const struct session *session, const struct reading *reading)
{
    if (reading->masked.count > 0)
        meters_add(session->meters, METER_MASKED_READS, 1);
    if (reading->unmasked.count == 0)
        return;
    meters_add(session->meters, METER_UNMASKED_READS, 1);
    if (!user_is_unattended(session->user))
        connection_state_count_unmasked(session->connection_state, &reading->unmasked);
}

void trail_outcome(const struct session *session, struct command *command, struct slice reply,
                   const struct reading *reading)
{
    command->settled = true;
    trail_observe(session, command);
    if (reading)
        count_reading(session, reading);
    bool is_quiet = command->request && command->request->quiet && !(reading && reading->count);
    if (!command->obligations.record || is_quiet)
        return;

    struct action action = trail_action(session, command);
    struct buffer json = {0};
    struct result result = {reply, reading, command->probes,
                            command->deletion ? command->deletion->effect : NULL,
                            cap_measures(command)};
    hold_answer(command, record_outcome(&action, &result, &json));
    if (command->obligations.reason_source == REASON_GIVEN ||
        command->obligations.reason_source == REASON_TOKEN)
        connection_state_keep_record(session->connection_state, session->user->name,
                                     buffer_slice(&json));
    buffer_free(&json);
}

uint64_t trail_message(const struct session *session, struct command *subscription,
                       const struct reading *reading)
{
    trail_observe(session, subscription);
    count_reading(session, reading);
    if (reading->unmasked.count == 0)
        return 0;
    struct action action = trail_action(session, subscription);
    return record_message(&action, reading);
}
