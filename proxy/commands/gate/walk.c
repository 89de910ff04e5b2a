/* A reply of SCAN cannot be split, so one that would overfill the page is asked for again in
 * smaller steps. The cursor stays Redis's own, and with it SCAN's promise to miss nothing.
 *
 * In a cluster the cursor is <layout>-<master>-<Redis's cursor>. If the layout changes, keys may
 * have moved to where the walk has been, so the walk is given up. */
#include "proxy/commands/gate/walk.h"

#include <strings.h>

#include "policy/base/text.h"
#include "proxy/resp/encode.h"
#include "proxy/resp/frame.h"
#include "proxy/upstream/topology/cluster_rewrite.h"

enum {
    MAX_SCAN_CALLS = 256, /* for one page */
    LARGEST_STEP = 1000,  /* keys for one SCAN to look at: about a millisecond of Redis's time */

    /* The names are handed over once they reach either of these. */
    ENOUGH_NAMES = 500,
    ENOUGH_NAME_BYTES = 64 * KIB,
};

static void forget_names(struct walk *walk)
{
    slice_list_free_copies(&walk->names);
    walk->name_bytes = 0;
}

void walk_free(struct walk *walk)
{
    subrequest_free(&walk->subrequest);
    forget_names(walk);
    buffer_free(&walk->cursor);
    buffer_free(&walk->failure);
}

/* ---- The cursor. */

static void set_cursor(struct walk *walk, struct slice cursor)
{
    buffer_truncate(&walk->cursor, 0);
    buffer_append(&walk->cursor, cursor);
}

/* Aims the walk at its master, or ends the walk after the last. */
static void find_master(struct invocation *call, struct walk *walk)
{
    struct layout layout = handler_layout(call, (size_t)walk->master);
    walk->ended = (size_t)walk->master >= layout.count;
    walk->subrequest.node_port = layout.proxy_port;
    if (layout.count == 0)
        encode_error(&walk->failure, "TRYAGAIN the proxy knows no master of the cluster just now");
    else if (layout.digest != walk->layout)
        encode_error(&walk->failure, "ERR the cluster's slots or masters changed during the walk, "
                                     "so it could miss keys. Start again from the beginning");
    else if (!walk->ended && layout.proxy_port == 0)
        encode_error(&walk->failure, TOO_FEW_PORTS);
}

static void leave_server(struct invocation *call, struct walk *walk)
{
    walk->server_ended = false;
    walk->ended = true;
    walk->master++;
    if (call->is_cluster)
        find_master(call, walk);
}

static bool take_cursor_part(struct slice *cursor, int64_t *number)
{
    struct slice text;
    return slice_split(cursor, '-', &text) && slice_to_integer(text, number);
}

bool walk_read_position(struct slice cursor, uint64_t *value)
{
    *value = 0;
    for (size_t i = 0; i < cursor.length; i++) {
        if (cursor.data[i] < '0' || cursor.data[i] > '9' ||
            __builtin_mul_overflow(*value, 10, value) ||
            __builtin_add_overflow(*value, cursor.data[i] - '0', value))
            return false;
    }
    return cursor.length > 0;
}

bool walk_start(struct invocation *call, struct walk *walk, struct slice cursor)
{
    walk->step = LARGEST_STEP;
    walk->subrequest.quiet = true;
    /* Even a count says something of the names, so guessing is never free. */
    walk->subrequest.scan.sample = walk->sample > 0 ? walk->sample : 1;
    if (call->is_cluster) {
        struct layout now = handler_layout(call, 0);
        walk->layout = now.digest;
        if (!slice_is(cursor, "0") &&
            (!take_cursor_part(&cursor, &walk->layout) ||
             !take_cursor_part(&cursor, &walk->master) ||
             (walk->layout == now.digest && (size_t)walk->master >= now.count)))
            return false;
        find_master(call, walk);
    }
    set_cursor(walk, cursor);
    /* Some servers would take an empty or a negative cursor, and start somewhere. */
    uint64_t position;
    return walk_read_position(cursor, &position);
}

void walk_append_cursor(const struct invocation *call, const struct walk *walk, struct buffer *out)
{
    if (call->is_cluster && !walk->ended)
        buffer_format(out, "%lld-%lld-", (long long)walk->layout, (long long)walk->master);
    buffer_append(out, buffer_slice(&walk->cursor));
}

/* ---- Scanning. */

/* How many names of the next SCAN could reach the user. A page takes a step of 1 however large. */
static size_t most_shown(const struct walk *walk)
{
    if (walk->page_size == 0)
        return 0;
    return walk->step == 1 && walk->met == 0 ? SIZE_MAX : (size_t)(walk->page_size - walk->met);
}

static void scan(struct invocation *call, struct walk *walk)
{
    struct decimal step = text_decimal(walk->step);
    struct slice argv[] = {SLICE("SCAN"),  buffer_slice(&walk->cursor), SLICE("MATCH"), walk->glob,
                           SLICE("COUNT"), slice_of(step.text),         SLICE("TYPE"),  walk->type};
    subrequest_clear(&walk->subrequest);
    walk->subrequest.asking = false;
    walk->subrequest.scan.is_out = true;
    walk->subrequest.scan.most_shown = most_shown(walk);
    /* The reason may be what shows secret names. */
    handler_run(call, &walk->subrequest, argv, COUNT_OF(argv) - (walk->type.data ? 0 : 2), true);
    walk->scan_calls++;
}

static void take_names(struct walk *walk, struct slice cursor, struct slice names, size_t count)
{
    int64_t room = walk->page_size ? walk->page_size - walk->met : INT64_MAX;
    bool fits = (int64_t)count <= room;
    if (!fits && walk->step > 1) {
        walk->step = walk->step / 4 + 1 < walk->step ? walk->step / 4 + 1 : 1;
        return;
    }
    walk->page_full = !fits && walk->met > 0;
    if (walk->page_full)
        return;

    for (struct slice name; frame_take_text(&names, &name); walk->met++) {
        slice_list_add(&walk->names, slice_copy(name));
        walk->name_bytes += name.length;
    }
    set_cursor(walk, cursor);
    walk->server_ended = slice_is(cursor, "0");
    walk->page_full = (int64_t)count >= room;
    if (count == 0)
        walk->step = 2 * walk->step < LARGEST_STEP ? 2 * walk->step : LARGEST_STEP;
}

static void take_scan(struct walk *walk)
{
    struct slice rest = buffer_slice(&walk->subrequest.answers);
    struct slice cursor;
    size_t count;
    walk->subrequest.scan.is_out = false;
    if (frame_is_error(rest))
        buffer_append(&walk->failure, rest);
    else if (frame_take_list(&rest, &count) && frame_take_text(&rest, &cursor) &&
             frame_take_list(&rest, &count))
        take_names(walk, cursor, rest, count);
    else
        encode_error(&walk->failure, "ERR Redis did not answer SCAN as expected");
}

enum walk_event walk_advance(struct invocation *call, struct walk *walk)
{
    if (walk->subrequest.scan.is_out)
        take_scan(walk);
    else
        forget_names(walk);
    if (buffer_length(&walk->failure) > 0)
        return WALK_FAILED;

    /* A server's names are handed over before the walk leaves that server. */
    bool pauses = walk->page_full || (walk->page_size && walk->scan_calls >= MAX_SCAN_CALLS);
    if (walk->names.count >= ENOUGH_NAMES || walk->name_bytes >= ENOUGH_NAME_BYTES ||
        (walk->names.count > 0 && (pauses || walk->server_ended))) {
        subrequest_clear(&walk->subrequest);
        walk->subrequest.asking = call->is_cluster; /* for a key in a slot being imported */
        return WALK_NAMES;
    }
    if (walk->server_ended)
        leave_server(call, walk);
    if (buffer_length(&walk->failure) > 0)
        return WALK_FAILED;
    if (pauses || walk->ended)
        return WALK_STOPPED;
    scan(call, walk);
    return WALK_WAITING;
}

/* ---- Asking about the keys. */

void walk_add_question(struct slice_list *words, const char *name, struct slice key)
{
    struct slice rest = slice_of(name);
    for (struct slice word; slice_split(&rest, ' ', &word);)
        slice_list_add(words, word);
    slice_list_add(words, key);
    slice_list_add(words, SLICE_ABSENT);
}

void walk_ask(struct invocation *call, struct walk *walk, struct slice_list *words)
{
    subrequest_clear(&walk->subrequest);
    handler_run(call, &walk->subrequest, slice_list_items(words), words->count, false);
    slice_list_free(words);
}

struct slice walk_take_text(struct slice *answers)
{
    struct slice answer, text;
    return frame_take_value(answers, &answer) && frame_take_text(&answer, &text) ? text
                                                                                 : SLICE_ABSENT;
}

int64_t walk_take_number(struct slice *answers)
{
    struct slice answer;
    int64_t number;
    return frame_take_value(answers, &answer) && frame_take_integer(&answer, &number) ? number
                                                                                      : NOT_KNOWN;
}

bool walk_wants_type(const struct walk *walk, struct slice type)
{
    if (!type.data || !walk->type.data)
        return !slice_is(type, "none");
    return type.length == walk->type.length &&
           strncasecmp(type.data, walk->type.data, type.length) == 0;
}

bool walk_tally_key(const struct walk *walk, struct tally *tally, struct slice type, int64_t memory)
{
    if (!walk_wants_type(walk, type))
        return false;
    tally_add_key(tally, type.data ? type : SLICE(UNKNOWN_TYPE), NOT_KNOWN, memory);
    return true;
}
