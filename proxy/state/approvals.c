#include "proxy/state/approvals.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include <openssl/evp.h>

#include "policy/base/duration.h"
#include "policy/base/text.h"
#include "policy/command/describe.h"
#include "policy/pattern/shape_set.h"
#include "policy/secret_name.h"
#include "proxy/state/approval_table.h"

enum {
    PENDING_FOR_MS = 60 * 60 * 1000,
    MAX_SHOWN_BYTES = 256 * 1024, /* of names and arguments: an approver has to read them */
    BYTES_PER_NAME = 48,
};

struct approvals *approvals_new(void)
{
    struct approvals *approvals = memory_new(1, sizeof *approvals);
    pthread_mutex_init(&approvals->lock, NULL);
    return approvals;
}

void approval_free(struct approval *approval)
{
    for (size_t i = 0; i < approval->command.target_count; i++)
        slice_free(approval->command.targets[i].name);
    slice_list_free_copies(&approval->args);
    slice_list_free_copies(&approval->fields);
    slice_list_free_copies(&approval->sealed_names);
    slice_list_free_copies(&approval->approver_groups);
    slice_list_free_copies(&approval->user_groups);
    free(approval->command.targets);
    slice_free(approval->reason);
    slice_free(approval->preview);
    slice_free(approval->words);
    slice_free(approval->full_text);
    slice_list_free_copies(&approval->showings);
    slice_free(approval->objection);
    free(approval->user);
    free(approval->account);
    free(approval->connection);
    free(approval->approver);
    free(approval->command_name);
    free(approval);
}

struct approval **approvals_lock_and_sweep(struct approvals *approvals, int64_t now_ms)
{
    pthread_mutex_lock(&approvals->lock);
    struct approval **place = &approvals->oldest;
    while (*place) {
        struct approval *approval = *place;
        bool expired = now_ms >= approval->expires_ms && approval->state != APPROVAL_CLAIMED;
        if (expired || approval->state == APPROVAL_SPENT) {
            approvals->role_changes += approval_holds_role(approval);
            approval_remember_outcome(approval);
            *place = approval->next;
            approval_free(approval);
        } else {
            place = &approval->next;
        }
    }
    return place;
}

void approvals_free(struct approvals *approvals)
{
    approvals_lock_and_sweep(approvals, INT64_MAX);
    pthread_mutex_unlock(&approvals->lock);
    map_clear(&approvals->role_holders, NULL);
    free(approvals);
}

int64_t approval_role_ms(const struct approval *approval)
{
    int64_t seconds;
    return strcmp(approval->command.name, ROLE_REQUEST) == 0 && approval->args.count == 2 &&
                   duration_parse(slice_list_items(&approval->args)[1], &seconds)
               ? seconds * 1000
               : 0;
}

bool approval_holds_role(const struct approval *approval)
{
    return approval->state == APPROVAL_GRANTED && approval_role_ms(approval) > 0;
}

void approval_change_state(struct approval *approval, enum approval_state state)
{
    approval->approvals->role_changes += approval_holds_role(approval);
    approval->state = state;
    approval->approvals->role_changes += approval_holds_role(approval);
    approval->earlier_stamp = approval->stamp;
    approval->stamp = ticket_number();
}

void approval_reopen(struct approval *approval, int64_t now_ms)
{
    approval_change_state(approval, APPROVAL_PENDING);
    approval->expires_ms = now_ms + PENDING_FOR_MS;
    free(approval->approver);
    approval->approver = NULL;
    approval->is_void = false;
    slice_list_free_copies(&approval->approver_groups);
}

void approval_note_groups(struct slice_list *groups, const struct provider *provider,
                          const struct sign_on *sign_on)
{
    for (size_t i = 0; sign_on && i < sign_on->group_count; i++) {
        if (map_get(&provider->groups.by_name, sign_on->groups[i]))
            slice_list_add(groups, slice_copy(sign_on->groups[i]));
    }
}

static bool digest_part(EVP_MD_CTX *hash, struct slice part)
{
    return EVP_DigestUpdate(hash, &part.length, sizeof part.length) &&
           EVP_DigestUpdate(hash, part.data, part.length);
}

static bool digest_keyword(EVP_MD_CTX *hash, struct slice keyword)
{
    bool done = EVP_DigestUpdate(hash, &keyword.length, sizeof keyword.length);
    for (size_t i = 0; done && i < keyword.length; i++)
        done = EVP_DigestUpdate(hash, &(char){(char)toupper((unsigned char)keyword.data[i])}, 1);
    return done;
}

static void digest_request(const struct approvals *approvals, const struct asker *asker,
                           const struct approval_order *order, unsigned char *digest)
{
    const struct facts *command = order->command;
    /* As it is listed, so that it can be given again from the list. */
    struct slice reason = asker->origin
                              ? secret_name_copy_text(asker->origin, order->reason, command)
                              : slice_copy(order->reason);
    EVP_MD_CTX *hash = memory_check(EVP_MD_CTX_new());
    bool done = EVP_DigestInit(hash, EVP_sha256()) &&
                digest_part(hash, approvals->ledger ? approvals->ledger->salt : SLICE("")) &&
                EVP_DigestUpdate(hash, &asker->database, sizeof asker->database) &&
                digest_part(hash, slice_of(asker->user)) &&
                digest_part(hash, slice_of(asker->connection)) && digest_part(hash, reason) &&
                (!order->is_plain_write || digest_part(hash, SLICE("a plain write"))) &&
                (!order->transaction.data || digest_part(hash, order->transaction)) &&
                digest_part(hash, slice_of(command->name));
    for (size_t i = strchr(command->name, ' ') ? 2 : 1; done && i < command->argc; i++)
        done = facts_ignore_case(command, i) ? digest_keyword(hash, command->argv[i])
                                             : digest_part(hash, command->argv[i]);
    memory_check(done && EVP_DigestFinal(hash, digest, NULL) ? hash : NULL);
    EVP_MD_CTX_free(hash);
    slice_free(reason);
}

static struct approval *find(const struct approvals *approvals, const unsigned char *digest,
                             enum approval_state state)
{
    struct approval *approval = approvals->oldest;
    while (approval && (approval->state != state ||
                        memcmp(approval->digest, digest, sizeof approval->digest) != 0))
        approval = approval->next;
    return approval;
}

static size_t shown_bytes(const struct facts *command, const struct slice_list *args)
{
    size_t bytes = (command->target_count + args->count) * BYTES_PER_NAME;
    for (size_t i = 0; i < command->target_count; i++)
        bytes += command->targets[i].name.length;
    for (size_t i = 0; i < args->count; i++)
        bytes += slice_list_items(args)[i].length;
    return bytes;
}

/* As shapes, since a field's name can be a cookie. A set of shapes widens rather than fills up, so
 * no field can hide behind a long list of others. */
static void keep_fields(struct approval *approval, const struct facts *command)
{
    const struct argument_span *span = &command->fields;
    struct shape_set shapes = {0};
    for (size_t i = 0; i < span->count; i++)
        shape_set_add_names(&shapes, &command->argv[span->first + i * span->step], 1);
    for (size_t i = 0; i < shapes.count; i++) {
        slice_list_add(&approval->fields, slice_copy(shapes.globs[i]));
        approval->size += shapes.globs[i].length + BYTES_PER_NAME;
    }
    shape_set_free(&shapes);
}

static struct approval *new_approval(const struct asker *asker, const struct approval_order *order,
                                     const struct slice_list *args)
{
    const struct facts *command = order->command;
    struct approval *approval = memory_new(1, sizeof *approval);
    *approval = (struct approval){
        .ticket = ticket_new("ap_"),
        .user = memory_copy_string(asker->user),
        .connection = memory_copy_string(asker->connection),
        .database = asker->database,
        .reason = slice_copy(order->reason),
        .command = {.name = command->name,
                    .traits = command->traits,
                    .targets = memory_new(command->target_count, sizeof(struct target)),
                    .target_count = command->target_count},
        .expires_ms = asker->now_ms + PENDING_FOR_MS,
    };
    for (size_t i = 0; i < command->target_count; i++) {
        approval->command.targets[i] = command->targets[i];
        approval->command.targets[i].name = slice_copy(command->targets[i].name);
    }
    for (size_t i = 0; i < args->count; i++)
        slice_list_add(&approval->args, slice_copy(slice_list_items(args)[i]));
    if (asker->sign_on && asker->sign_on->account)
        approval->account = memory_copy_string(asker->sign_on->account);
    approval_note_groups(&approval->user_groups, asker->provider, asker->sign_on);
    approval->size = shown_bytes(command, args) + order->reason.length;
    keep_fields(approval, command);
    if (asker->origin)
        approval_conceal_names(approval, asker->origin, order->plain_glob);
    return approval;
}

static void advise(struct approvals *approvals, const struct approval *pending, bool is_supervised,
                   struct approval_receipt *receipt)
{
    struct error *advice = &receipt->advice;
    const char *id = pending->ticket.text;
    if (is_supervised)
        error_set(advice,
                  "Nothing ran. Stop, and ask a person to approve request %s, in the console or "
                  "with GATE APPROVE. Once they have, send exactly the same command again within "
                  "15 minutes, and it runs once. Any other command needs its own approval",
                  id);
    else
        error_set(advice,
                  "Have one run GATE APPROVE %s, then repeat this command within 15 minutes", id);
    struct approval *rejected = find(approvals, pending->digest, APPROVAL_REJECTED);
    receipt->was_rejected = rejected != NULL;
    if (!rejected)
        return;
    if (is_supervised)
        error_set(
            advice,
            "Nothing ran. Your last request was rejected by %s: %s. Stop, and report that. This "
            "attempt has opened request %s: send the command again only if a person approves that",
            rejected->approver, text_excerpt(rejected->objection).text, id);
    else
        error_set(advice, "%s. Your last request was rejected by %s: %s", advice->text,
                  rejected->approver, text_excerpt(rejected->objection).text);
    approval_change_state(rejected, APPROVAL_SPENT);
    change_release(approval_publish(rejected, 0));
}

bool approvals_request(struct approvals *approvals, const struct asker *asker,
                       const struct approval_order *order, struct approval_receipt *receipt,
                       approval_visitor *on_opened, void *context)
{
    const struct facts *command = order->command;
    struct error *advice = &receipt->advice;
    unsigned char digest[EVP_MAX_MD_SIZE];
    struct slice_list args = {0};
    digest_request(approvals, asker, order, digest);
    if (command->script_sha1[0])
        slice_list_add(&args, slice_of(command->script_sha1));
    facts_list_recorded(command, &args);

    struct approval **end = approvals_lock_and_sweep(approvals, asker->now_ms);
    struct approval *pending = order->granted ? NULL : find(approvals, digest, APPROVAL_PENDING);
    if (!pending && shown_bytes(command, &args) > MAX_SHOWN_BYTES) {
        error_set(advice, "It names too many keys or ids for anyone to read: split it");
    } else if (!pending && approvals_make_room(approvals, asker->user, advice)) {
        pending = *end = new_approval(asker, order, &args);
        pending->approvals = approvals;
        pending->is_plain_write = order->is_plain_write;
        approval_keep_preview(pending, order);
        memcpy(pending->digest, digest, sizeof pending->digest);
        approval_change_state(pending, order->granted ? APPROVAL_GRANTED : APPROVAL_PENDING);
        if (order->granted)
            pending->expires_ms = asker->now_ms + approval_role_ms(pending);
        on_opened(context, pending);
    }
    if (pending) {
        receipt->ticket = pending->ticket;
        advise(approvals, pending, order->is_supervised, receipt);
    }
    pthread_mutex_unlock(&approvals->lock);
    slice_list_free(&args);
    return pending != NULL;
}

bool approval_stands(const struct approval *approval, const struct actor *actor)
{
    struct user *user =
        sign_on_recall_user(actor->policy, approval->approver, &approval->approver_groups);
    struct actor approver = *actor;
    approver.user = user;
    bool stands = user && !approval->is_void && approval_is_for(approval, &approver);
    free(user);
    return stands;
}

struct approval *approvals_claim(struct approvals *approvals, const struct asker *asker,
                                 const struct actor *actor, const struct approval_order *order)
{
    unsigned char digest[EVP_MAX_MD_SIZE];
    digest_request(approvals, asker, order, digest);
    approvals_lock_and_sweep(approvals, asker->now_ms);
    struct approval *approval = find(approvals, digest, APPROVAL_GRANTED);
    if (approval && !approval_stands(approval, actor)) {
        approval_reopen(approval, asker->now_ms);
        change_release(approval_publish(approval, 0));
        approval = NULL;
    }
    if (approval)
        approval->state = APPROVAL_CLAIMED;
    pthread_mutex_unlock(&approvals->lock);
    return approval;
}

void approval_release(struct approval *approval, bool spent)
{
    if (!approval)
        return;
    struct approvals *approvals = approval->approvals;
    pthread_mutex_lock(&approvals->lock);
    approval->state = spent || approval->gone ? APPROVAL_SPENT : APPROVAL_GRANTED;
    approval->ending = spent ? "run" : NULL;
    pthread_mutex_unlock(&approvals->lock);
}

void approval_send_back(struct approval *approval, int64_t now_ms, approval_visitor *on_reopened,
                        void *context)
{
    struct approvals *approvals = approval->approvals;
    pthread_mutex_lock(&approvals->lock);
    if (approval->gone) {
        approval->state = APPROVAL_SPENT;
    } else {
        approval_reopen(approval, now_ms);
        on_reopened(context, approval);
    }
    pthread_mutex_unlock(&approvals->lock);
}

struct approval *approvals_find_by_id(const struct approvals *approvals, struct slice id)
{
    struct approval *approval = approvals->oldest;
    while (approval && (approval->gone || !slice_equal(id, slice_of(approval->ticket.text))))
        approval = approval->next;
    return approval;
}
