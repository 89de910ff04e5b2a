#include "proxy/session/deletion.h"

#include <inttypes.h>
#include <stdio.h>

#include "policy/base/json.h"
#include "policy/command/selection.h"
#include "policy/secret_name.h"
#include "proxy/impact/growth.h"
#include "proxy/resp/frame.h"
#include "proxy/session/budget.h"
#include "proxy/session/guard.h"
#include "proxy/session/judge.h"
#include "proxy/session/trail.h"

#define UNLINK_IF_OF_TYPE                                                                          \
    "if redis.call('TYPE', KEYS[1]).ok:lower() ~= ARGV[1]:lower() then return 0 end\n"             \
    "return redis.call('UNLINK', KEYS[1])"

static void add_counts(struct deletion *deletion, int64_t removed, int64_t skipped)
{
    deletion->removed += removed;
    deletion->skipped += skipped;
    snprintf(deletion->effect, sizeof deletion->effect,
             "{\"keys\":%" PRId64 ",\"skipped\":%" PRId64 "}", deletion->removed,
             deletion->skipped);
}

/* Why the session cannot take the command any further, or NULL. */
static const char *obstacle_in(const struct session *session)
{
    if (session->group->draining)
        return "ERR the proxy is stopping";
    if (session->input_ended)
        return "ERR the client has closed its side of the connection";
    return session->state == SESSION_OPEN ? NULL : "ERR the link to Redis or to the client is lost";
}

/* ---- The whole command. */

static int64_t most_keys_of(const struct command *command)
{
    int64_t limit = selection_of(&command->facts).limit;
    struct slice cost = claims_approved_cost(&command->claims);
    int64_t approved = cost.data ? growth_most_keys(cost) : limit;
    return approved < limit ? approved : limit;
}

void deletion_start(struct request *request)
{
    request->command->deletion = memory_new(1, sizeof(struct deletion));
    request->command->deletion->has_started = true;
    request->command->deletion->most_keys = most_keys_of(request->command);
    add_counts(request->command->deletion, 0, 0);

    /* The batches go on other links, and a later WAIT must speak for them too. */
    binding_note_write(&request->pipeline->binding);
    request->pipeline->binding.writes.scattered = true;
}

bool deletion_may_go_on(struct invocation *call)
{
    const struct session *session = call->request->session;
    const struct command *command = call->request->command;
    struct actor actor = command_actor(session, command);
    struct circumstances circumstances = judge_deletion_circumstances(session, command);
    struct verdict verdict;
    decide(&verdict, &actor, &command->facts, &circumstances);
    const char *obstacle =
        verdict.ruling == RULING_ALLOWED ? obstacle_in(session) : verdict.message.text;
    if (obstacle)
        deletion_stop(call, slice_of(obstacle));
    return !obstacle;
}

void deletion_sift(const struct invocation *call, const struct slice_list *names,
                   struct slice_list *keys)
{
    const struct session *session = call->request->session;
    const struct command *command = call->request->command;
    struct actor actor = command_actor(session, command);
    struct circumstances circumstances = judge_deletion_circumstances(session, command);
    struct target key = {.access = SELECTED_KEY, .database = CURRENT_DATABASE};
    struct facts with_key = command->facts; /* it borrows everything, and is not freed */
    with_key.targets = &key;
    with_key.target_count = 1;
    for (size_t i = 0; i < names->count; i++) {
        struct verdict verdict;
        key.name = slice_list_items(names)[i];
        decide(&verdict, &actor, &with_key, &circumstances);
        if (verdict.ruling == RULING_ALLOWED)
            slice_list_add(keys, key.name);
    }
}

/* Only the requester can preview the command, so an approval that was pending again would show its
 * old cost. The approval ends instead, and the next request has a preview of its own. */
static void end_approval(struct command *command, const char *change, struct verdict *verdict)
{
    command->claims.used = true;
    verdict_refuse(verdict, "NEEDAPPROVAL", "cost has grown",
                   "%s, so none was removed, and the approval has ended. Repeat this command to "
                   "ask for a new one",
                   change);
}

bool deletion_check_count(struct invocation *call, int64_t count)
{
    struct command *command = call->request->command;
    int64_t limit = selection_of(&command->facts).limit;
    struct balance balance = budget_balance(call->request->session, BUDGET_REMOVALS);
    bool is_affordable = !balance.budget || count <= balance.left;
    if (count <= command->deletion->most_keys && is_affordable)
        return true;
    struct verdict verdict = {0};
    if (count <= command->deletion->most_keys) {
        budget_refuse(call->request->session, command->facts.name, BUDGET_REMOVALS,
                      "No key was removed", &verdict);
    } else if (command->deletion->most_keys == limit) {
        verdict_refuse(&verdict, "ERR", "over LIMIT",
                       "more than %" PRId64 " keys match, so none was removed. GATE PREVIEW GATE "
                       "DELETE ... counts them: narrow MATCH, or raise LIMIT",
                       limit);
    } else {
        end_approval(command, "over a tenth more keys match than were approved", &verdict);
    }
    handler_refuse_verdict(call, &verdict);
    return false;
}

bool deletion_binds_types(const struct invocation *call)
{
    const struct command *command = call->request->command;
    return growth_knows_types(claims_approved_cost(&command->claims)) &&
           !selection_of(&command->facts).type.data;
}

bool deletion_check_types(struct invocation *call, const struct tally *tally)
{
    struct command *command = call->request->command;
    struct buffer json = {0};
    json_put_start(&json);
    tally_write_json(tally, &json);
    json_put_close(&json, '}');
    enum growth growth =
        growth_between(claims_approved_cost(&command->claims), buffer_slice(&json));
    buffer_free(&json);
    if (growth == GROWTH_TOLERATED)
        return true;
    struct verdict verdict = {0};
    end_approval(command,
                 "a key that matches has another type than was approved, or TYPE was refused",
                 &verdict);
    handler_refuse_verdict(call, &verdict);
    return false;
}

/* One batch with a secret name hides the glob from every later record. */
static void judge_glob(struct command *whole, const struct slice *keys, size_t count)
{
    if (whole->deletion->glob == GLOB_SUSPECT)
        return;
    bool is_plain = secret_glob_is_plain(whole->request->session->connection,
                                         selection_of(&whole->facts).glob, keys, count);
    whole->deletion->glob = is_plain ? GLOB_PLAIN : GLOB_SUSPECT;
}

static struct command *new_batch(struct command *whole, const struct slice *keys, size_t count)
{
    struct command *batch = command_of_words(whole->facts.argv, whole->facts.argc);
    for (size_t i = 0; i < count; i++)
        buffer_append(&batch->adopted, keys[i]);
    buffer_append_byte(&batch->adopted, '\0'); /* so that even an empty name points somewhere */

    struct slice names = buffer_slice(&batch->adopted);
    batch->facts.targets = memory_new(count, sizeof(struct target));
    batch->facts.target_count = count;
    for (size_t i = 0; i < count; names = slice_after(names, keys[i++].length))
        batch->facts.targets[i] = (struct target){.name = slice_first(names, keys[i].length),
                                                  .access = SELECTED_KEY,
                                                  .database = CURRENT_DATABASE};
    batch->size += batch->adopted.end + count * sizeof(struct target);

    if (command_has_stated_reason(whole))
        command_inherit_reason(
            batch, &(struct lasting_reason){command_reason_source(whole), whole->reason});
    batch->deletion = memory_new(1, sizeof *batch->deletion);
    batch->deletion->whole = whole;
    judge_glob(whole, keys, count);
    batch->deletion->glob = whole->deletion->glob;
    snprintf(batch->deletion->note, sizeof batch->deletion->note, "a batch of intent %" PRIu64,
             whole->intent_seq);
    return batch;
}

bool deletion_send(struct invocation *call, struct subrequest *subrequest,
                   const struct slice_list *keys, size_t passed_over)
{
    struct command *whole = call->request->command;
    size_t room = (size_t)(whole->deletion->most_keys - whole->deletion->removed);
    size_t count = keys->count < room ? keys->count : room;
    add_counts(whole->deletion, 0, (int64_t)(passed_over + keys->count - count));
    if (count == 0)
        return false;
    subrequest_put_command(call->request->pipeline, subrequest,
                           new_batch(whole, slice_list_items(keys), count))
        ->quiet = false;
    request_wait(call->request, WAIT_SUBREQUEST);
    return true;
}

struct deletion_counts deletion_counts(const struct invocation *call)
{
    const struct deletion *deletion = call->request->command->deletion;
    return (struct deletion_counts){deletion->removed, deletion->skipped};
}

static void record_answer(struct request *request)
{
    struct slice answer = buffer_slice(&request->answer);
    request->command->claims.used |= !frame_is_error(answer);
    trail_outcome(request->session, request->command, answer, NULL);
}

void deletion_record(struct invocation *call)
{
    record_answer(call->request);
}

void deletion_stop(struct invocation *call, struct slice error)
{
    const struct command *command = call->request->command;
    struct buffer line = {0};
    buffer_append(&line, error);
    if (command->claims.used)
        buffer_format(&line,
                      ". GATE DELETE stopped after it had removed %s%" PRId64
                      " keys. The trail names every key that may have gone",
                      command->deletion->awaited ? "at least " : "", command->deletion->removed);
    else
        buffer_append(&line, SLICE(". GATE DELETE removed nothing"));
    request_answer_error(call->request, buffer_string(&line));
    buffer_free(&line);
    /* With a batch unanswered, the outcome is not known. */
    trail_outcome(call->request->session, call->request->command,
                  command->deletion->awaited ? SLICE_ABSENT : buffer_slice(&call->request->answer),
                  NULL);
}

/* ---- A batch. */

/* After ASK the key is no longer on this node, where it was found. */
static void take_removal(struct request *request, void *context, struct slice reply)
{
    (void)context;
    struct deletion *batch = request->command->deletion;
    struct slice error = frame_error_text(reply);
    int64_t removed;
    if (frame_take_integer(&reply, &removed)) {
        batch->removed += removed > 0;
    } else if (!batch->failure && !slice_starts_with(error, SLICE("ASK "))) {
        batch->failure = record_error_code(error);
        binding_note_error(&request->pipeline->binding, error);
    }
}

static void take_trial_write(struct request *request, void *context, struct slice reply)
{
    if (guard_met_no_writes(reply))
        take_removal(request, context, reply);
}

/* One call for each key, since a cluster takes no command with keys of several slots. Redis serves
 * its other clients in between. */
void deletion_send_batch(struct request *request)
{
    struct command *command = request->command;
    const char *obstacle = obstacle_in(request->session);
    if (obstacle) {
        request_refuse_with(request, "ERR", "given up before it was sent",
                            obstacle + strlen("ERR "));
        return;
    }
    struct slice type = selection_of(&command->facts).type;
    if (type.data && !command->deletion->has_tried_write) {
        command->deletion->has_tried_write = true;
        if (guard_try_write(request, command->facts.targets[0].name, take_trial_write, NULL)) {
            request_wait(request, WAIT_SUBREQUEST);
            return;
        }
    }
    if (command->deletion->failure) {
        deletion_answer_batch(request);
        return;
    }
    int database = request->pipeline->database;
    for (size_t i = 0; i < command->facts.target_count; i++) {
        struct slice key = command->facts.targets[i].name;
        struct call_text plain = {"UNLINK", {key}, database};
        struct call_text typed = {
            "EVAL", {SLICE(UNLINK_IF_OF_TYPE), SLICE("1"), key, type}, database};
        internal_call_ask(request, type.data ? typed : plain, take_removal, NULL);
    }
    struct command *whole = command->deletion->whole;
    command->deletion->has_started = whole->deletion->awaited = whole->claims.used = true;
    request_wait(request, WAIT_SUBREQUEST);
}

/* Redis's own text could name a node's address, so only its code is passed on. */
void deletion_answer_batch(struct request *request)
{
    struct deletion *batch = request->command->deletion, *whole = batch->whole->deletion;
    add_counts(batch, 0, (int64_t)request->command->facts.target_count - batch->removed);
    add_counts(whole, batch->removed, batch->skipped);
    whole->awaited = false;
    if (batch->failure) {
        struct error line =
            error_of("ERR Redis answered %s with %s",
                     selection_of(&request->command->facts).type.data
                         ? "EVAL, which removes a key only if it still has that TYPE,"
                         : "UNLINK",
                     batch->failure);
        request_answer_error(request, line.text);
    } else {
        request_answer_status(request, "OK");
    }
    record_answer(request);
}
