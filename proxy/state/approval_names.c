/* An approval is shown to other users and kept in a fleet's store, so it holds pseudonyms in the
 * place of secret names. The names themselves are sealed, and opened only to judge an approver. */
#include <stdlib.h>

#include "policy/decide/decide.h"
#include "policy/provider.h"
#include "policy/secret_name.h"
#include "proxy/state/approval_table.h"

/* A copy of what the buffer held, which is left empty. */
static struct slice take_copy(struct buffer *text)
{
    struct slice copy = slice_copy(buffer_slice(text));
    buffer_free(text);
    return copy;
}

static void conceal_targets(struct approval *approval, const struct connection *connection)
{
    struct buffer text = {0};
    for (size_t i = 0; i < approval->command.target_count; i++) {
        struct slice *name = &approval->command.targets[i].name;
        secret_name_append(&text, connection, *name);
        struct slice shown = take_copy(&text);
        if (!slice_equal(shown, *name)) {
            while (approval->sealed_names.count < i)
                slice_list_add(&approval->sealed_names, slice_copy(SLICE("")));
            secret_name_seal(&text, connection, *name);
            approval->size += shown.length + buffer_length(&text);
            slice_list_add(&approval->sealed_names, take_copy(&text));
        }
        slice_free(*name);
        *name = shown;
    }
}

static void conceal_args(struct approval *approval, const struct connection *connection,
                         struct slice plain_glob)
{
    struct slice_list args = {0};
    struct buffer text = {0};
    for (size_t i = 0; i < approval->args.count; i++) {
        struct slice word = slice_list_items(&approval->args)[i];
        if (plain_glob.data && slice_equal(word, plain_glob))
            buffer_append(&text, word);
        else
            secret_name_append_word(&text, connection, word, false);
        slice_list_add(&args, take_copy(&text));
    }
    slice_list_free_copies(&approval->args);
    approval->args = args;
}

static void conceal_fields(struct approval *approval, const struct connection *connection)
{
    struct slice_list fields = {0};
    struct buffer text = {0};
    for (size_t i = 0; i < approval->fields.count; i++) {
        secret_name_append_field(&text, connection, slice_list_items(&approval->fields)[i]);
        slice_list_add(&fields, take_copy(&text));
    }
    slice_list_free_copies(&approval->fields);
    approval->fields = fields;
}

void approval_conceal_names(struct approval *approval, const struct connection *connection,
                            struct slice plain_glob)
{
    if (!connection_has_secret_names(connection))
        return;
    struct slice reason = secret_name_copy_text(connection, approval->reason, &approval->command);
    slice_free(approval->reason);
    approval->reason = reason;
    conceal_targets(approval, connection);
    conceal_fields(approval, connection);
    if (approval_role_ms(approval) == 0) /* a role's name and time are read again */
        conceal_args(approval, connection, plain_glob);
}

bool approval_is_supervised(const struct approval *approval, const struct policy *policy)
{
    struct slice name = slice_of(approval->user), subject;
    const struct user *user = policy_find_user(policy, name);
    const struct provider *provider = policy_provider_of_user(policy, name, &subject);
    return (user && user->supervised) || (provider && provider->supervised);
}

bool approval_is_for(const struct approval *approval, const struct actor *approver)
{
    /* Anybody can be the user with `nopass`, the requester included. */
    if ((approver->user->service || approver->user->nopass) &&
        approval_is_supervised(approval, approver->policy))
        return false;
    const struct facts *shown = &approval->command;
    if (approval->sealed_names.count == 0)
        return decide_may_approve(approver, shown);

    struct facts command = {.name = shown->name, .traits = shown->traits};
    command.targets = memory_new(shown->target_count, sizeof *command.targets);
    struct buffer *names = memory_new(shown->target_count, sizeof *names);
    bool opened = true;
    for (size_t i = 0; i < shown->target_count; i++) {
        command.targets[i] = shown->targets[i];
        if (i >= approval->sealed_names.count)
            continue;
        struct slice sealed = slice_list_items(&approval->sealed_names)[i];
        if (sealed.length == 0)
            continue;
        opened = opened && secret_name_open(&names[i], approver->connection, sealed);
        command.targets[i].name = buffer_slice(&names[i]);
    }
    command.target_count = opened ? shown->target_count : 0;
    bool may = decide_may_approve(approver, &command);

    for (size_t i = 0; i < shown->target_count; i++)
        buffer_free(&names[i]);
    free(names);
    free(command.targets);
    return may;
}
