/* What becomes of a request when a stage has returned: a wait, an answer or a refusal. */
#include <inttypes.h>

#include "policy/command/selection.h"
#include "proxy/impact/growth.h"
#include "proxy/session/approval_cost.h"
#include "proxy/session/session.h"
#include "proxy/session/trail.h"

enum {
    MAX_LISTED_ID_BYTES = 300 /* of an error line */
};

static void record_request_for_approval(void *context, const struct approval *approval)
{
    struct request *request = context;
    struct author who =
        trail_author(request->session, session_actor(request->session, approval->database));
    change_release(request->change); /* of an earlier write of the same transaction */
    request->change = approval_publish(approval, record_approval(&who, approval));
}

enum asking {
    ASKING_WAITS, /* for the command's preview */
    ASKING_FAILED,
    ASKING_DONE,
};

/* Nobody should be asked to approve a GATE DELETE that its own LIMIT would stop. */
static bool fits_its_limit(const struct facts *command, struct slice preview,
                           struct verdict *verdict)
{
    if (!(command->traits & TRAIT_REMOVES_MATCHES) || !preview.data)
        return true;
    int64_t keys = growth_read_count(preview, "keys");
    return keys <= selection_of(command).limit ||
           verdict_refuse(verdict, "ERR", "over LIMIT",
                          "%" PRId64 " keys match, which is more than LIMIT, so it would remove "
                          "none. Narrow MATCH, or raise LIMIT",
                          keys);
}

/* Opens the command's request for approval, or finds it. A failure sets the verdict. */
static enum asking seek_approval(struct request *request, const struct command *command,
                                 struct approval_receipt *receipt, struct verdict *verdict)
{
    struct session *session = request->session;
    struct approval_order order = {.command = &command->facts,
                                   .reason = command->reason,
                                   .is_supervised = session->user->supervised,
                                   .is_plain_write = !command->obligations.destructive,
                                   .transaction = batch_bond(request->batch)};
    if (!approval_cost_foresee(request, command, &order))
        return ASKING_WAITS;
    if (!fits_its_limit(&command->facts, order.preview, verdict) ||
        !trail_can_record(session, &command->facts, verdict))
        return ASKING_FAILED;
    struct asker asker = session_asker(session, command->database);
    if (approvals_request(session->group->services->approvals, &asker, &order, receipt,
                          record_request_for_approval, request))
        return ASKING_DONE;
    verdict_refuse(verdict, "ERR", "cannot be approved", "%s needs a second user's approval. %s",
                   command->facts.name, receipt->advice.text);
    return ASKING_FAILED;
}

struct step request_ask_for_approvals(struct request *request, struct refusal *refusal)
{
    struct batch *batch = request->batch;
    struct buffer *ids = &batch->request_ids;
    for (struct slot *slot = batch->last_asked ? batch->last_asked->next : batch->first; slot;
         batch->last_asked = slot, slot = slot->next) {
        struct command *command = request_open(request, slot);
        if (!command->obligations.approval || command->claims.approval) {
            request_close(request, slot);
            continue;
        }
        struct approval_receipt receipt;
        enum asking asking = seek_approval(request, command, &receipt, &refusal->verdict);
        if (asking == ASKING_WAITS)
            return WAIT_FOR(request->wait);
        if (asking == ASKING_FAILED)
            return REFUSED;
        if (receipt.was_rejected) {
            verdict_refuse(&refusal->verdict, "NEEDAPPROVAL", "no approval",
                           "%s needs a person's approval. %s", command->facts.name,
                           receipt.advice.text);
            return REFUSED;
        }
        if (buffer_length(ids) < MAX_LISTED_ID_BYTES)
            buffer_format(ids, " %s", receipt.ticket.text);
    }
    verdict_refuse(&refusal->verdict, "NEEDAPPROVAL", "no approval",
                   "a person must approve each write of user '%s'. Nothing ran. Stop, and ask a "
                   "person to approve these requests, in the console or with GATE APPROVE:%s%s. "
                   "Once they have, send exactly the same transaction again within 15 minutes",
                   request->session->user->name, buffer_string(ids),
                   buffer_length(ids) < MAX_LISTED_ID_BYTES ? "" : " and any others of yours");
    return REFUSED;
}

void request_refuse(struct request *request, struct command *command, struct verdict *verdict)
{
    struct pipeline *pipeline = request->pipeline;
    struct session *session = request->session;
    enum command_kind kind = request->command->facts.kind;
    if (verdict->ruling == RULING_NEEDS_APPROVAL) {
        struct approval_receipt receipt;
        enum asking asking = seek_approval(request, command, &receipt, verdict);
        if (asking == ASKING_WAITS)
            return;
        if (asking == ASKING_DONE)
            error_set(&verdict->message, "%s. %s", verdict->message.text, receipt.advice.text);
    }
    following_note_refusal(session, verdict);
    trail_refusal(session, command, verdict);
    type_check_stop(request);
    ordering_release(request);
    for (struct slot *slot = request_slots(request); slot; slot = slot->next) {
        if (slot->command)
            claims_release(&slot->command->claims);
    }

    if (kind == KIND_EXEC && pipeline->transaction.open) {
        transaction_abort(request, verdict);
        return;
    }
    request_answer_error(request, verdict->message.text);
    if (pipeline->transaction.open)
        transaction_doom(&pipeline->transaction);
    session->login.auth_failed |= command_may_log_in(request->command);
    session->login.select_failed |= kind == KIND_SELECT;
}

void request_refuse_with(struct request *request, const char *code, const char *summary,
                         const char *detail)
{
    struct refusal refusal;
    refusal_with(&refusal, code, summary, detail);
    request_refuse(request, request->command, &refusal.verdict);
}

/* The write of a client that has given up must not run at the thaw. */
static bool waits_for_thaw(const struct session *session, const struct verdict *verdict)
{
    return verdict->cause == CAUSE_FREEZE && session->user && session->user->waits_when_frozen &&
           !session->input_ended && !session->group->draining;
}

bool request_take_step(struct request *request, struct step step, struct refusal *refusal)
{
    if (step.kind == STEP_REFUSE && waits_for_thaw(request->session, &refusal->verdict)) {
        type_check_forget(request);
        ordering_release(request);
        session_await_threads(request->session); /* a thaw holds once its record is on disk */
        step = WAIT_FOR(WAIT_THAW);
    }
    if (step.kind == STEP_WAIT)
        request_wait(request, step.wait);
    else if (step.kind == STEP_REFUSE)
        request_refuse(request, refusal->command, &refusal->verdict);
    else if (step.kind == STEP_ANSWERED && request_is_unsent(request))
        request_move(request, REQUEST_ANSWERED);
    return step.kind == STEP_DONE;
}

struct step request_lacks_link(struct request *request, struct refusal *refusal)
{
    if (user_is_unattended(request->session->user)) {
        pipeline_drop_unsent(request->pipeline);
        request->outcome = OUTCOME_UNAVAILABLE;
        session_finish(request->session);
        return ANSWERED;
    }
    /* On this code a cluster library looks the slots up again. On ERR it would keep to the port.
     * redis-py 4 passes over such a port only if the text repeats the code. */
    if (binding_node_port(&request->pipeline->binding) != 0)
        return refusal_with(refusal, "CLUSTERDOWN", "upstream unavailable",
                            "upstream unavailable: this port's node is down, or it has none. "
                            "Nothing ran. After CLUSTERDOWN, look the slot up again");
    return refusal_with(refusal, "ERR", "upstream unavailable",
                        "upstream unavailable: nothing ran. Retry shortly; the proxy's log has "
                        "the cause");
}

OUT_OF_LINE struct step request_need_link(struct request *request, struct refusal *refusal)
{
    enum binding_status status = pipeline_need_link(request->pipeline, request);
    if (status == BINDING_UNAVAILABLE)
        return request_lacks_link(request, refusal);
    return status == BINDING_READY ? DONE : WAIT_FOR(WAIT_LINK);
}

bool request_await_link(struct request *request)
{
    struct refusal refusal = {.command = request->command};
    return request_take_step(request, request_need_link(request, &refusal), &refusal);
}
