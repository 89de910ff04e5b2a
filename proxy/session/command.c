#include "proxy/session/command.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "policy/decide/listing.h"
#include "policy/free_text.h"
#include "proxy/resp/encode.h"
#include "proxy/resp/parser.h"
#include "proxy/session/probe.h"
#include "proxy/session/session.h"

/* Room for a command with a short key and value. */
#define BLOCK_SIZE (sizeof(struct command) + 256)

/* Where the bulk string that holds this argument ends. */
static const char *end_of(struct slice argument)
{
    return argument.data + argument.length + strlen("\r\n");
}

/* Where it starts. */
static const char *start_of(struct slice argument)
{
    const char *start = argument.data - strlen("$0\r\n");
    while (*start != '$')
        start--;
    return start;
}

static bool is_spelled(struct slice word, const char *name)
{
    size_t same = 0;
    while (same < word.length && name[same] != '\0' && name[same] == word.data[same])
        same++;
    return same == word.length && name[same] == '\0';
}

/* What goes to Redis is what was judged: the canonical name, no REASON wrapper, and the very bytes
 * that the arguments point into. The parser accepts only one spelling of those. */
static void prepare_call(struct command *command)
{
    const struct facts *facts = &command->facts;
    struct call *call = &command->call;
    command->shape = facts->shape;
    call->name = facts->name;
    if (facts->problem || !facts->name)
        return;
    call->encoded_has_name = is_spelled(facts->argv[0], facts->name);
    size_t words = !call->encoded_has_name && strchr(facts->name, ' ') ? 2 : 1;
    call->arguments = facts->argv + words;
    call->argument_count = facts->argc - words;
    const char *start =
        call->encoded_has_name ? start_of(facts->argv[0]) : end_of(facts->argv[words - 1]);
    call->encoded = (struct slice){start, (size_t)(end_of(facts->argv[facts->argc - 1]) - start)};
}

static inline struct command *allocate(size_t argc, size_t extra, struct free_list *free_list)
{
    size_t size = sizeof(struct command) + argc * sizeof(struct slice) + extra;
    if (size > BLOCK_SIZE)
        free_list = NULL;
    struct command *command = free_list ? free_list_take(free_list, BLOCK_SIZE) : memory_raw(size);
    memory_zero(command, offsetof(struct command, stand_in_arguments));
    command->free_list = free_list;
    command->size = free_list ? BLOCK_SIZE : size;
    command->argc = argc;
    return command;
}

/* In place, so that no record, approver or other proxy can be given the text as it came. */
static void redact(struct slice reason)
{
    if (reason.data)
        free_text_redact((char *)reason.data, reason.length);
}

static inline struct command *describe(struct command *command, struct slice bulks)
{
    parser_split(bulks, command->argv, command->argc);
    command_describe(&command->facts, command->argv, command->argc);
    redact(command->facts.reason);
    redact(command->facts.reason_argument);
    command->size += command->facts.target_count * sizeof(struct target);
    prepare_call(command);
    return command;
}

struct command *command_new(struct slice bulks, size_t argc, struct free_list *free_list)
{
    struct command *command = allocate(argc, bulks.length, free_list);
    char *copy = (char *)&command->argv[argc];
    memcpy(copy, bulks.data, bulks.length);
    return describe(command, (struct slice){copy, bulks.length});
}

struct command *command_adopt(struct slice bulks, size_t argc, struct buffer home)
{
    struct command *command = allocate(argc, 0, NULL);
    command->adopted = home;
    command->size += home.end;
    return describe(command, bulks);
}

struct command *command_borrow(struct slice bulks, size_t argc, struct free_list *free_list)
{
    return describe(allocate(argc, 0, free_list), bulks);
}

struct slice command_bulks(const struct command *command)
{
    const char *start = start_of(command->argv[0]);
    return (struct slice){start, (size_t)(end_of(command->argv[command->argc - 1]) - start)};
}

struct command *command_of_words(const struct slice *argv, size_t argc)
{
    struct buffer bulks = {0};
    for (size_t i = 0; i < argc; i++)
        encode_bulk(&bulks, argv[i]);
    struct command *command = command_new(buffer_slice(&bulks), argc, NULL);
    buffer_wipe(&bulks);
    return command;
}

void command_learn(struct command *command, const struct module_command *module)
{
    command_describe_module(&command->facts, module);
    command_forget_slices(command);
    prepare_call(command);
}

void command_forget_slices(struct command *command)
{
    free(command->sliced);
    command->sliced = NULL;
}

void command_replace_call(struct command *command, const char *name, const struct slice *arguments,
                          size_t count)
{
    command->call.name = name;
    command->call.arguments = arguments;
    command->call.argument_count = count;
    command->call.encoded = SLICE_ABSENT;
    command->call.encoded_has_name = false;
}

RARE void command_stand_in(struct command *command, const char *name, const struct slice *arguments,
                           size_t count)
{
    assert(count <= COUNT_OF(command->stand_in_arguments));
    for (size_t i = 0; i < count; i++)
        command->stand_in_arguments[i] = arguments[i];
    command_replace_call(command, name, command->stand_in_arguments, count);
}

void command_choose_stand_in(struct command *command, const struct user *user)
{
    const struct facts *facts = &command->facts;
    if (facts->kind == KIND_WHOAMI) {
        /* Redis knows only the proxy's account. This keeps the reply's place in a transaction. */
        command_stand_in(command, "PING", NULL, 0);
    } else if (facts->kind == KIND_GETKEYS && facts->argc > 4 &&
               slice_is(facts->argv[2], "REASON")) {
        /* So that a cluster library can route a wrapped command. */
        command_replace_call(command, facts->name, facts->argv + 4, facts->argc - 4);
    } else if (facts->shape == SHAPE_DOCUMENT && facts->argc == 2 && command->obligations.masked) {
        /* Early RedisJSON 2.6 takes no path for `$` in RESP3, and wraps the document. */
        command_stand_in(command, "JSON.GET", (struct slice[]){facts->argv[1], SLICE(".")}, 2);
    } else if (command->obligations.widened) {
        free(command->widened);
        command->widened = listing_widen(facts, command->obligations.open_bytes);
        command_replace_call(command, facts->name, command->widened, command->call.argument_count);
    } else if (facts->shape == SHAPE_HASH_VALUES &&
               (command->obligations.masked ||
                (command->obligations.unmasked && !user_is_unattended(user)))) {
        /* Masks and a person's record go by field names, which HVALS leaves out. */
        command_stand_in(command, "HGETALL", &facts->targets[0].name, 1);
        command->shape = SHAPE_FIELD_PAIRS;
    }
}

bool command_holds_password(const struct command *command)
{
    return command->facts.kind == KIND_AUTH || command->facts.kind == KIND_HELLO;
}

bool command_may_log_in(const struct command *command)
{
    return command->facts.kind == KIND_AUTH ||
           (command->facts.kind == KIND_HELLO && command->facts.argc > 3);
}

struct lasting_reason command_lasting_reason(const struct command *command)
{
    if (!command_has_stated_reason(command))
        return (struct lasting_reason){REASON_NONE, SLICE_ABSENT};
    return (struct lasting_reason){command_reason_source(command), slice_copy(command->reason)};
}

void command_inherit_reason(struct command *command, const struct lasting_reason *reason)
{
    command->inherited = reason->source;
    command->reason = slice_copy(reason->text);
}

void command_free(struct command *command)
{
    if (!command)
        return;
    for (size_t i = 0; command_holds_password(command) && i < command->argc; i++)
        explicit_bzero((char *)command->argv[i].data, command->argv[i].length);
    if (command->claims.token || command->claims.approval)
        claims_release(&command->claims);
    if (command->probes)
        probe_free(command->probes);
    if (command->guard)
        free(command->guard);
    if (command->deletion)
        free(command->deletion);
    if (command->cap)
        free(command->cap);
    if (command->widened)
        free(command->widened);
    if (command->sliced)
        free(command->sliced);
    facts_free(&command->facts);
    slice_free(command->reason);
    if (command->adopted.data)
        buffer_free(&command->adopted);
    if (command->free_list)
        free_list_give(command->free_list, command);
    else
        free(command);
}
