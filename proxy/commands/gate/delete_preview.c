/* GATE PREVIEW GATE DELETE: the same walk, with the type and the memory of each key that would go.
 */
#include "policy/command/describe.h"
#include "policy/command/selection.h"
#include "proxy/commands/gate/subcommands.h"
#include "proxy/commands/gate/walk.h"
#include "proxy/impact/tally.h"

enum {
    SHOWN_NAMES = 10,
};

struct state {
    struct facts subject;
    struct walk walk;
    struct slice_list asked; /* those of the walk's names whose answers are awaited */
    struct tally tally;
    struct buffer names; /* encoded */
    size_t name_count;
};

static void release(void *kept)
{
    struct state *state = kept;
    walk_free(&state->walk);
    slice_list_free(&state->asked);
    buffer_free(&state->names);
    facts_free(&state->subject);
}

static bool start(struct invocation *call)
{
    struct state *state = handler_keep(call, sizeof *state, release);
    command_describe(&state->subject, call->facts->argv + 2, call->facts->argc - 2);
    struct selection selection = selection_of(&state->subject);
    state->walk =
        (struct walk){.glob = selection.glob, .type = selection.type, .sample = SHOWN_NAMES};
    return walk_start(call, &state->walk, SLICE("0"));
}

static bool would_go(const struct invocation *call, const struct state *state, struct slice name)
{
    struct target key = {.name = name, .database = CURRENT_DATABASE};
    struct rights rights = rights_on_target(&call->actor, &state->subject, &key);
    return !rights_missing(&rights, PERMISSION_VIEW | PERMISSION_WRITE | PERMISSION_DESTROY);
}

static void ask(struct invocation *call, struct state *state)
{
    struct slice_list words = {0};
    for (size_t i = 0; i < state->walk.names.count; i++) {
        struct slice name = slice_list_items(&state->walk.names)[i];
        if (!would_go(call, state, name))
            continue;
        slice_list_add(&state->asked, name);
        walk_add_question(&words, "TYPE", name);
        walk_add_question(&words, "MEMORY USAGE", name);
    }
    if (words.count > 0)
        walk_ask(call, &state->walk, &words);
}

static void take_answers(struct state *state)
{
    struct slice answers = buffer_slice(&state->walk.subrequest.answers);
    for (size_t i = 0; i < state->asked.count; i++) {
        struct slice type = walk_take_text(&answers);
        int64_t memory = walk_take_number(&answers);
        if (!walk_tally_key(&state->walk, &state->tally, type, memory))
            continue;
        if (state->name_count < SHOWN_NAMES) {
            encode_bulk(&state->names, slice_list_items(&state->asked)[i]);
            state->name_count++;
        }
    }
    slice_list_free(&state->asked);
}

static void present(struct invocation *call, const struct state *state)
{
    struct buffer *out = handler_answer(call);
    encode_map(out, call->protocol, TALLY_MEMBERS + 1);
    tally_encode(&state->tally, out, call->protocol);
    encode_pair_array(out, "names", state->name_count);
    buffer_append(out, buffer_slice(&state->names));
    handler_hold_answer(call, state->walk.subrequest.durable_seq, NULL);
    handler_record_read(call, state->name_count);
}

void gate_preview_delete(struct invocation *call)
{
    if (!call->state && (!handler_await_topology(call) || !start(call)))
        return;
    struct state *state = call->state;
    if (!subrequest_is_done(&state->walk.subrequest))
        return;
    take_answers(state);

    enum walk_event event;
    while ((event = walk_advance(call, &state->walk)) == WALK_NAMES) {
        ask(call, state);
        if (state->asked.count > 0)
            return;
    }
    if (event == WALK_STOPPED)
        present(call, state);
    else if (event == WALK_FAILED)
        buffer_append(handler_answer(call), buffer_slice(&state->walk.failure));
}
