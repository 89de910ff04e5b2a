/* A walk over the keys of the user's database, and in a cluster over each master in turn. Every
 * SCAN runs in the user's name, so the walk meets only the names that the user may see.
 *
 * A handler calls walk_start() once, and then walk_advance() in each call in which the walk's
 * subrequest is done. */
#ifndef PROXY_COMMANDS_GATE_WALK_H
#define PROXY_COMMANDS_GATE_WALK_H

#include "proxy/impact/tally.h"
#include "proxy/session/handler.h"

/* Start it zeroed, and set the first group of members. */
struct walk {
    struct slice glob, type; /* `type` may be absent */
    int64_t page_size;       /* about how many names to meet before it stops, or 0 for all */
    size_t sample;           /* without a page: how many of the names the user will be shown */

    /* After WALK_NAMES: copies of the next names. The subrequest is aimed at their server. */
    struct slice_list names;
    struct subrequest subrequest;

    struct buffer failure; /* after WALK_FAILED, an error frame */
    int64_t scan_calls;
    bool ended; /* after WALK_STOPPED: no key is left to meet */

    int64_t step, met;
    size_t name_bytes;
    struct buffer cursor;
    int64_t layout, master; /* the cluster's digest, and the master that the cursor belongs to */
    bool server_ended, page_full;
};

enum walk_event {
    WALK_WAITING, /* the request waits for a SCAN */
    WALK_NAMES,   /* they last until the next walk_advance() */
    WALK_STOPPED, /* at the end of the page, or of the keys */
    WALK_FAILED,
};

/* `cursor` is "0", or what walk_append_cursor() gave. False if it is neither. The masters must be
 * known: see handler_await_topology(). */
MUST_USE bool walk_start(struct invocation *call, struct walk *walk, struct slice cursor);

MUST_USE enum walk_event walk_advance(struct invocation *call, struct walk *walk);

/* After WALK_NAMES: runs commands on those keys, as handler_run() does, and frees `words`. */
void walk_ask(struct invocation *call, struct walk *walk, struct slice_list *words);

/* Adds a command with one key to the words for walk_ask(). `name` may have a subcommand. */
void walk_add_question(struct slice_list *words, const char *name, struct slice key);

/* Both take the next answer. They give an absent slice, or NOT_KNOWN, for an error or a null. */
struct slice walk_take_text(struct slice *answers);
int64_t walk_take_number(struct slice *answers);

/* Whether a key for which TYPE has given this answer still belongs to the walk. */
bool walk_wants_type(const struct walk *walk, struct slice type);

/* Adds such a key to the tally, and returns whether it did. A key whose type is not told still
 * counts, since a deletion would take it. */
bool walk_tally_key(const struct walk *walk, struct tally *tally, struct slice type,
                    int64_t memory);

void walk_append_cursor(const struct invocation *call, const struct walk *walk, struct buffer *out);

void walk_free(struct walk *walk);

/* Reads a cursor of SCAN, or an array's index: only digits, of up to 64 bits. */
MUST_USE bool walk_read_position(struct slice cursor, uint64_t *value);

#endif
