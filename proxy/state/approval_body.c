/* An approval as a fleet's store holds it: what an approver is shown, and a digest of the rest. */
#include "proxy/resp/encode.h"
#include "proxy/resp/frame.h"
#include "proxy/state/approval_table.h"

/* The store has words, so that an entry means the same to every release. */
static const char *const state_words[] = {[APPROVAL_PENDING] = "pending",
                                          [APPROVAL_GRANTED] = "granted",
                                          [APPROVAL_CLAIMED] = "granted",
                                          [APPROVAL_REJECTED] = "rejected",
                                          [APPROVAL_SPENT] = "spent"};

/* Only in the store: the entry ends with sealed names, without which no approver can be judged. */
enum {
    HAS_SEALED_NAMES = 1 << 30
};

/* The traits that bear on who may approve a command. */
static const struct {
    unsigned trait;
    const char *word;
} trait_words[] = {{TRAIT_DESTRUCTIVE, "destructive"},
                   {TRAIT_SCRIPT, "script"},
                   {TRAIT_UNRESTRICTED, "unrestricted"},
                   {TRAIT_MODULE, "module"},
                   {HAS_SEALED_NAMES, "sealed-names"}};

static void encode_traits(struct buffer *out, unsigned traits)
{
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(trait_words); i++)
        count += (traits & trait_words[i].trait) != 0;
    encode_array(out, count);
    for (size_t i = 0; i < COUNT_OF(trait_words); i++) {
        if (traits & trait_words[i].trait)
            encode_text(out, trait_words[i].word);
    }
}

void approval_body_encode(const struct approval *approval, struct buffer *out)
{
    encode_text(out, state_words[approval->state]);
    encode_integer(out, approval->database);
    bool is_sealed = approval->sealed_names.count > 0;
    encode_traits(out, approval->command.traits | (is_sealed ? HAS_SEALED_NAMES : 0));
    encode_bulk(out, (struct slice){(const char *)approval->digest, sizeof approval->digest});
    encode_text(out, approval->user);
    encode_text(out, approval->connection);
    encode_text(out, approval->command.name);
    encode_text(out, approval->approver ? approval->approver : "");
    encode_bulk(out, approval->reason);
    encode_bulk(out, approval->objection);
    encode_bulk(out, approval->preview);

    encode_array(out, approval->command.target_count);
    for (size_t i = 0; i < approval->command.target_count; i++) {
        const struct target *target = &approval->command.targets[i];
        encode_integer(out, target->database);
        encode_integer(out, target->channel);
        encode_bulk(out, target->name);
    }
    encode_list(out, &approval->args);
    encode_list(out, &approval->approver_groups);
    encode_list(out, &approval->user_groups);
    encode_text(out, approval->account ? approval->account : "");
    if (is_sealed)
        encode_list(out, &approval->sealed_names);
    encode_bulk(out, approval->words);
    encode_integer(out, approval->is_preview_withheld);
    encode_integer(out, approval->may_look_up);
    encode_list(out, &approval->showings);
    encode_integer(out, approval->is_plain_write);
    encode_bulk(out, approval->full_text);
    encode_integer(out, approval->has_no_preview);
    if (approval->fields.count > 0)
        encode_list(out, &approval->fields);
}

static bool take_copy(struct slice *rest, struct slice *copy)
{
    struct slice text;
    if (!frame_take_text(rest, &text))
        return false;
    *copy = slice_copy(text);
    return true;
}

/* Empty is for absent. */
static bool take_optional(struct slice *rest, struct slice *copy)
{
    struct slice text;
    if (!frame_take_text(rest, &text))
        return false;
    *copy = text.length > 0 ? slice_copy(text) : SLICE_ABSENT;
    return true;
}

static bool take_name(struct slice *rest, char **name)
{
    struct slice copy = {0};
    bool taken = take_optional(rest, &copy);
    *name = (char *)copy.data;
    return taken;
}

static bool take_targets(struct slice *rest, struct facts *command)
{
    size_t count;
    if (!frame_take_list(rest, &count) || count > rest->length / sizeof(":0\r\n:0\r\n"))
        return false;
    command->targets = memory_new(count, sizeof *command->targets);
    while (command->target_count < count) {
        int64_t database, channel;
        struct slice name;
        if (!frame_take_integer(rest, &database) || !frame_take_integer(rest, &channel) ||
            !take_copy(rest, &name))
            return false;
        command->targets[command->target_count++] =
            (struct target){.name = name, .database = (int)database, .channel = channel != 0};
    }
    return true;
}

static bool take_list(struct slice *rest, struct slice_list *args)
{
    size_t count;
    if (!frame_take_list(rest, &count))
        return false;
    for (struct slice copy; args->count < count && take_copy(rest, &copy);)
        slice_list_add(args, copy);
    return args->count == count;
}

static bool take_previews(struct slice *rest, struct approval *approval)
{
    return take_optional(rest, &approval->words) &&
           frame_take_flag(rest, &approval->is_preview_withheld) &&
           frame_take_flag(rest, &approval->may_look_up) && take_list(rest, &approval->showings) &&
           frame_take_flag(rest, &approval->is_plain_write) &&
           take_optional(rest, &approval->full_text) &&
           frame_take_flag(rest, &approval->has_no_preview);
}

static bool take_state(struct slice *rest, enum approval_state *state)
{
    static const enum approval_state stored[] = {APPROVAL_PENDING, APPROVAL_GRANTED,
                                                 APPROVAL_REJECTED};
    struct slice word;
    if (!frame_take_text(rest, &word))
        return false;
    for (size_t i = 0; i < COUNT_OF(stored); i++) {
        *state = stored[i];
        if (slice_is(word, state_words[*state]))
            return true;
    }
    return false;
}

/* An unknown trait might narrow who may approve, so it makes the entry unreadable. */
static bool take_traits(struct slice *rest, unsigned *traits)
{
    size_t count;
    if (!frame_take_list(rest, &count))
        return false;
    for (struct slice word; count > 0 && frame_take_text(rest, &word); count--) {
        size_t i = 0;
        while (i < COUNT_OF(trait_words) && !slice_is(word, trait_words[i].word))
            i++;
        if (i == COUNT_OF(trait_words))
            return false;
        *traits |= trait_words[i].trait;
    }
    return count == 0;
}

bool approval_body_decode(struct approval *approval, struct slice body)
{
    enum approval_state state;
    int64_t database;
    struct slice digest;
    if (!take_state(&body, &state) || !frame_take_integer(&body, &database) ||
        !take_traits(&body, &approval->command.traits) || !frame_take_text(&body, &digest) ||
        digest.length != sizeof approval->digest)
        return false;
    approval->state = state;
    approval->database = (int)database;
    memcpy(approval->digest, digest.data, digest.length);

    bool whole =
        take_name(&body, &approval->user) && take_name(&body, &approval->connection) &&
        take_name(&body, &approval->command_name) && take_name(&body, &approval->approver) &&
        take_copy(&body, &approval->reason) && take_optional(&body, &approval->objection) &&
        take_optional(&body, &approval->preview) && take_targets(&body, &approval->command) &&
        take_list(&body, &approval->args) && take_list(&body, &approval->approver_groups) &&
        take_list(&body, &approval->user_groups) && take_name(&body, &approval->account) &&
        (!(approval->command.traits & HAS_SEALED_NAMES) ||
         take_list(&body, &approval->sealed_names)) &&
        take_previews(&body, approval) && (body.length == 0 || take_list(&body, &approval->fields));
    approval->command.traits &= ~(unsigned)HAS_SEALED_NAMES;
    approval->command.name = approval->command_name;
    return whole && approval->user && approval->connection && approval->command_name &&
           (state == APPROVAL_PENDING ? !approval->approver
                                      : approval->approver || (state == APPROVAL_GRANTED &&
                                                               approval_role_ms(approval) > 0));
}
