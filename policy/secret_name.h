/* Names of keys and channels that are secrets themselves, as a connection's `secret_names` lists
 * them, and the pseudonyms that stand for them wherever a name is kept or shown to others.
 *
 * A pseudonym is the literal start of the pattern that matched, "hash:", and a keyed digest of the
 * whole name. A channel that wraps a key's name, such as __keyspace@0__:<key>, keeps its wrapper.
 * A match that fails on a limit counts as a match. */
#ifndef POLICY_SECRET_NAME_H
#define POLICY_SECRET_NAME_H

#include "policy/base/buffer.h"
#include "policy/policy.h"

#define SECRET_NAMES_RULE "secret_names" /* in records, beside the names of mask rules */

static inline bool connection_has_secret_names(const struct connection *connection)
{
    return connection->secret_names.count > 0;
}

/* Whether a pattern of the connection matches this very name. */
bool secret_name_matches(const struct connection *connection, struct slice name);

/* Whether secret_name_append() would change `name`. */
bool secret_name_is_in(const struct connection *connection, struct slice name);

/* How a Redis glob, or a prefix, bears on the secret names. */
struct secret_reach {
    bool overlaps; /* it may match one */
    bool within;   /* it starts as they do, so it asks for them on purpose */
    bool probes;   /* it spells more of one than the policy does */
    size_t open;   /* with `probes`: how many of its first bytes are plain, and no secret */
};

struct secret_reach secret_reach_of_glob(const struct connection *connection, struct slice glob);
struct secret_reach secret_reach_of_prefix(const struct connection *connection,
                                           struct slice prefix);

/* Under a secret name like *@*.*, any glob might spell part of one. But a glob with no class spells
 * only what each of its matches does. So this is true if `matches` has some names that the glob
 * matches, and none is a secret. */
bool secret_glob_is_plain(const struct connection *connection, struct slice glob,
                          const struct slice *matches, size_t count);

/* ---- Each of these appends its input, or what stands for it. */

void secret_name_append(struct buffer *out, const struct connection *connection, struct slice name);

/* For an argument, which may be a name, a part of one, or a glob. A pseudonym stays as it is. */
void secret_name_append_word(struct buffer *out, const struct connection *connection,
                             struct slice word, bool is_prefix);

/* For the shape of a hash field, since an index may have the names of keys for its fields. */
void secret_name_append_field(struct buffer *out, const struct connection *connection,
                              struct slice shape);

/* For a reason: replaces each secret name that it quotes. Of the `known` names, it also finds the
 * part after the literal start, which is how a cookie is quoted. A pseudonym stays as it is. */
void secret_name_append_text(struct buffer *out, const struct connection *connection,
                             struct slice text, const struct slice *known, size_t known_count);

/* The same, with the targets of `command`, which may be NULL. End with slice_free(). */
struct slice secret_name_copy_text(const struct connection *connection, struct slice text,
                                   const struct facts *command);

/* Appends a glob that matches a secret name and says no more of it than the policy does. Returns
 * false, and appends nothing, for any other name. */
MUST_USE bool secret_name_append_shape(struct buffer *glob, const struct connection *connection,
                                       struct slice name);

/* ---- */

/* The "hash:" and digest that end a pseudonym; absent for anything else. */
struct slice secret_name_digest_in(struct slice name);

/* Whether `word` has the form of one of this connection's pseudonyms. */
bool secret_name_is_pseudonym(const struct connection *connection, struct slice word);

/* Encrypts a name, for a proxy with the same masking.hash_key to open. Both append. */
void secret_name_seal(struct buffer *out, const struct connection *connection, struct slice name);
MUST_USE bool secret_name_open(struct buffer *out, const struct connection *connection,
                               struct slice sealed);

#endif
