/* GATE DELETE walks twice, so that it need not keep the names. The first walk counts the keys, and
 * checks their types against any approval. The second removes them a batch at a time. */
#include "policy/command/selection.h"
#include "proxy/commands/gate/subcommands.h"
#include "proxy/commands/gate/walk.h"
#include "proxy/resp/frame.h"
#include "proxy/session/deletion.h"

struct state {
    struct selection selection;
    struct walk walk;
    bool checks_types, is_removing, has_batch_out;
    int64_t counted;
    size_t types_asked; /* and not yet taken */
};

static void release(void *state)
{
    walk_free(&((struct state *)state)->walk);
}

/* On a link of its own: a lost link must stop it, and the client's link must keep its state. */
static bool start_walk(struct invocation *call, struct state *state)
{
    walk_free(&state->walk);
    state->walk = (struct walk){
        .glob = state->selection.glob,
        .type = state->selection.type,
        .subrequest = {.apart = true, .database = call->actor.database, .needs_its_link = true},
    };
    return walk_start(call, &state->walk, SLICE("0"));
}

static void ask_types(struct invocation *call, struct state *state, const struct slice_list *keys)
{
    struct slice_list words = {0};
    for (size_t i = 0; i < keys->count; i++)
        walk_add_question(&words, "TYPE", slice_list_items(keys)[i]);
    state->types_asked = keys->count;
    walk_ask(call, &state->walk, &words);
}

/* Returns false if the request has been refused. */
static bool take_types(struct invocation *call, struct state *state)
{
    struct slice answers = buffer_slice(&state->walk.subrequest.answers);
    struct tally tally = {0};
    for (; state->types_asked > 0; state->types_asked--)
        walk_tally_key(&state->walk, &tally, walk_take_text(&answers), NOT_KNOWN);
    return deletion_check_types(call, &tally);
}

/* Returns false if the request has been refused, or waits for the keys' types. */
static bool count_keys(struct invocation *call, struct state *state, const struct slice_list *keys)
{
    state->counted += (int64_t)keys->count;
    if (!deletion_check_count(call, state->counted))
        return false;
    if (keys->count > 0 && state->checks_types)
        ask_types(call, state, keys);
    return state->types_asked == 0;
}

/* Returns false if the request waits for their batch. */
static bool remove_keys(struct invocation *call, struct state *state, const struct slice_list *keys)
{
    state->has_batch_out =
        deletion_send(call, &state->walk.subrequest, keys, state->walk.names.count - keys->count);
    return !state->has_batch_out;
}

/* Returns whether the walk can go on at once. */
static bool take_names(struct invocation *call, struct state *state)
{
    struct slice_list keys = {0};
    deletion_sift(call, &state->walk.names, &keys);
    bool goes_on =
        state->is_removing ? remove_keys(call, state, &keys) : count_keys(call, state, &keys);
    slice_list_free(&keys);
    return goes_on;
}

static void present(struct invocation *call)
{
    struct deletion_counts counts = deletion_counts(call);
    struct buffer *out = handler_answer(call);
    encode_map(out, call->protocol, 2);
    encode_pair_integer(out, "removed", counts.removed);
    encode_pair_integer(out, "skipped", counts.skipped);
    deletion_record(call);
}

/* Returns whether the walk can go on at once. */
static bool advance(struct invocation *call, struct state *state)
{
    switch (walk_advance(call, &state->walk)) {
    case WALK_NAMES:
        return take_names(call, state);
    case WALK_STOPPED:
        if (!state->is_removing)
            return state->is_removing = start_walk(call, state);
        present(call);
        break;
    case WALK_FAILED:
        deletion_stop(call, frame_error_text(buffer_slice(&state->walk.failure)));
        break;
    case WALK_WAITING:
        break;
    }
    return false;
}

void gate_delete(struct invocation *call)
{
    struct state *state = call->state;
    if (!state) {
        if (!handler_await_topology(call))
            return;
        state = handler_keep(call, sizeof *state, release);
        state->selection = selection_of(call->facts);
        state->checks_types = deletion_binds_types(call);
        if (!start_walk(call, state))
            return;
    }
    if (!subrequest_is_done(&state->walk.subrequest) || !deletion_may_go_on(call))
        return;

    struct slice answer = buffer_slice(&state->walk.subrequest.answers);
    if (state->has_batch_out && frame_is_error(answer)) {
        deletion_stop(call, frame_error_text(answer));
        return;
    }
    state->has_batch_out = false;
    if (state->types_asked > 0 && !take_types(call, state))
        return;
    while (advance(call, state)) {
    }
}
