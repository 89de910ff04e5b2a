/* One command of a client's, from its bytes to its record. */
#ifndef PROXY_SESSION_COMMAND_H
#define PROXY_SESSION_COMMAND_H

#include "policy/base/buffer.h"
#include "policy/base/free_list.h"
#include "policy/command/describe.h"
#include "policy/decide/decide.h"
#include "proxy/state/claims.h"
#include "proxy/upstream/link/link.h"

struct request;
struct session;

/* A reason that a person gave for a subscription or a tail, which holds for all that it brings. */
struct lasting_reason {
    enum reason_source source; /* REASON_NONE if there is none */
    struct slice text;         /* a copy */
};

enum {
    KEYS_PER_SLICE = 8 * 1024 /* of a command that is decided or locked over several turns */
};

/* For a GATE DELETE that has started, and for each of its batches: see deletion.h. */
struct deletion {
    struct command *whole; /* for a batch, the GATE DELETE, which outlives it; otherwise NULL */
    bool has_started;      /* so keys may have gone */
    bool awaited;          /* Redis has not answered for the last batch */
    bool has_tried_write;  /* see guard_try_write() */
    enum {
        GLOB_UNJUDGED, /* until the first batch */
        GLOB_PLAIN,    /* it spells only what the names in the batches' records do */
        GLOB_SUSPECT,
    } glob;
    int64_t removed, skipped;
    int64_t most_keys;         /* that LIMIT and the approval allow */
    const char *failure;       /* the code of Redis's first error in a batch, or NULL */
    char effect[80], note[48]; /* for its records */
};

struct command {
    struct request *request; /* NULL while it waits in an open transaction */
    size_t size;             /* of all the memory that it holds */
    int database;            /* where it runs */

    /* What goes to Redis, and the shape that comes back. The command's own, unless it has been
     * given a stand-in. */
    struct call call;
    enum reply_shape shape;
    struct slice *widened; /* from listing_widen(), or NULL */
    struct guard *guard;   /* if its stand-in is the script of guard.h; otherwise NULL */
    struct cap *cap;       /* likewise, for the script of cap.h */

    bool learned;        /* it is a module's, described by the server */
    unsigned learned_on; /* the generation of the link that was asked */
    uint8_t type_round;  /* the round of its request's type check that its keys' types are from */

    /* As last decided. */
    struct obligations obligations;
    unsigned epoch;
    struct slice reason;          /* a copy */
    enum reason_source inherited; /* if set, `reason` is that of the subscription it serves */
    struct claims claims;
    bool lapsed;      /* the client's time for following unmasked is up */
    bool meets_lapse; /* and was not when the command was sent */

    /* For very many keys: how far the decision has come under `sliced_epoch`. Otherwise NULL. */
    struct sliced_decision *sliced;
    unsigned sliced_epoch;

    struct deletion *deletion; /* or NULL */
    struct probe *probes;
    bool noted;          /* following_note() has seen it */
    uint64_t tail_seq;   /* the record of the following that it starts, or 0 */
    uint64_t intent_seq; /* its intent record, or 0 */
    bool settled;        /* the trail has all that it will get */

    struct free_list *free_list; /* where its memory goes back to, or NULL */
    struct buffer adopted;
    size_t argc;

    struct slice stand_in_arguments[3]; /* from here on, nothing starts zeroed */
    struct facts facts;
    struct slice argv[];
};

/* How much memory a command takes, besides its bytes, at most. */
static inline size_t command_overhead(size_t argc)
{
    return sizeof(struct command) + argc * (sizeof(struct slice) + sizeof(struct target));
}

/* From `argc` bulk strings that the parser has checked. The first copies them, into a block of
 * `free_list` if that is not NULL and they are few. The second takes over the buffer that they lie
 * in. The third borrows them. */
NEVER_NULL struct command *command_new(struct slice bulks, size_t argc,
                                       struct free_list *free_list);
NEVER_NULL struct command *command_adopt(struct slice bulks, size_t argc, struct buffer home);
NEVER_NULL struct command *command_borrow(struct slice bulks, size_t argc,
                                          struct free_list *free_list);

NEVER_NULL struct command *command_of_words(const struct slice *argv, size_t argc);

/* The bulk strings that it was made from. */
struct slice command_bulks(const struct command *command);

/* Describes the command anew, as a module's. */
void command_learn(struct command *command, const struct module_command *module);

/* Call it whenever a type that was known changes. */
void command_forget_slices(struct command *command);

/* Sends `name` and these arguments, which must outlive the command, in its place. */
void command_replace_call(struct command *command, const char *name, const struct slice *arguments,
                          size_t count);

/* Sends `name`, with up to three arguments that outlive the command, in its place. */
void command_stand_in(struct command *command, const char *name, const struct slice *arguments,
                      size_t count);

/* Gives it the stand-in, if any, that its decision calls for. */
void command_choose_stand_in(struct command *command, const struct user *user);

bool command_holds_password(const struct command *command);

/* AUTH, or a HELLO that is long enough to hold one. */
bool command_may_log_in(const struct command *command);

static inline int command_database_of(const struct command *command, const struct target *target)
{
    return target->database == CURRENT_DATABASE ? command->database : target->database;
}

/* The GATE DELETE that the command is a batch of, or else the command itself. */
static inline const struct command *command_whole(const struct command *command)
{
    return command->deletion && command->deletion->whole ? command->deletion->whole : command;
}

/* Where its reason came from, as last decided. */
static inline enum reason_source command_reason_source(const struct command *command)
{
    return command->inherited ? command->inherited : command->obligations.reason_source;
}

static inline bool command_has_stated_reason(const struct command *command)
{
    enum reason_source source = command_reason_source(command);
    return source == REASON_GIVEN || source == REASON_TOKEN;
}

/* The reason that was given for it, or that its token carried. The caller frees the text. */
struct lasting_reason command_lasting_reason(const struct command *command);

/* For a read that serves a subscription. It needs no intent record: the subscription had one. */
void command_inherit_reason(struct command *command, const struct lasting_reason *reason);

/* Whether running it can change anything in Redis. */
static inline bool command_acts(const struct command *command)
{
    return command->facts.traits &
           (TRAIT_WRITE | TRAIT_ADMIN | TRAIT_SCRIPT | TRAIT_DESTRUCTIVE | TRAIT_REMOVES_MATCHES);
}

/* The work of one step on it, for session_may_work(). */
static inline size_t command_cost(const struct command *command)
{
    return 4 + command->facts.target_count;
}

/* NULL is ignored. */
void command_free(struct command *command);

#endif
