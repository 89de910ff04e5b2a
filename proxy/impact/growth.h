/* Compares two previews of one command, each the JSON of a reply to GATE PREVIEW. */
#ifndef PROXY_IMPACT_GROWTH_H
#define PROXY_IMPACT_GROWTH_H

#include "policy/base/buffer.h"

enum growth {
    GROWTH_TOLERATED,
    GROWTH_OVER_A_TENTH,
    GROWTH_REACHES_GROUP, /* a group would lose work, and would have lost none before */
    GROWTH_REACHES_TYPE,  /* a key has a type that none had before */
};

/* A count that `before` lacks is taken as 0. */
enum growth growth_between(struct slice before, struct slice now);

/* Appends the preview's counts as a JSON object, without its names of keys and groups. What the
 * groups lose is summed. Appends nothing if the preview is absent. */
void growth_append_counts(struct buffer *out, struct slice preview);

/* One of the preview's counts, such as `removed`, or 0. */
int64_t growth_read_count(struct slice preview, const char *member);

/* Whether the preview is there, and has the type of each of its keys. */
bool growth_knows_types(struct slice preview);

/* The largest `keys` that is tolerated after this preview. */
int64_t growth_most_keys(struct slice preview);

#endif
