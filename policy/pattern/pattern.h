/* Redis globs and PCRE2 expressions over bytes. A compiled pattern is immutable, and any thread
 * may use it. The work of one match is bounded, whatever the pattern and the subject. */
#ifndef POLICY_PATTERN_PATTERN_H
#define POLICY_PATTERN_PATTERN_H

#include "policy/base/error.h"
#include "policy/base/slice.h"

struct pattern;

struct pattern_list {
    struct pattern **items;
    size_t count;
};

/* MATCH_FAILED means that a limit was hit. The caller counts it against the user. */
enum match {
    MATCH_NO,
    MATCH_YES,
    MATCH_FAILED,
};

/* Roughly, how many bytes one match may look at, repeats included. What comes before a glob's
 * first star and after its last is free. A regex gets less for a short subject. */
#define PATTERN_WORK_LIMIT (4 * MIB)

#define PATTERN_GLOB_SPECIALS "*?[\\"

enum pattern_option {
    PATTERN_IGNORE_CASE = 1 << 0, /* ASCII only */
    PATTERN_SEARCH = 1 << 1,      /* a regex that may match anywhere, not only the whole subject */
};

NEVER_NULL struct pattern *pattern_new_glob(struct slice source, unsigned options);
struct pattern *pattern_new_regex(struct slice source, unsigned options, struct error *error);
void pattern_free(struct pattern *pattern);

MUST_USE enum match pattern_match(const struct pattern *pattern, struct slice subject);

/* MATCH_YES if any pattern matches; otherwise MATCH_FAILED if any failed. */
MUST_USE enum match pattern_list_match(const struct pattern_list *list, struct slice subject);

/* The work that all the searches of one value, `length` bytes in all, may do together. */
size_t pattern_budget(const struct pattern *pattern, size_t length);

/* For a PATTERN_SEARCH regex: the first match that is not empty, at or after offset `from`.
 * Its work is taken from `*budget`, and it fails when that runs out. */
MUST_USE enum match pattern_find(const struct pattern *pattern, struct slice subject, size_t from,
                                 size_t *budget, struct slice *found);

/* The pattern as it was written. */
struct slice pattern_source(const struct pattern *pattern);

/* Bytes that every match starts with; empty when that cannot be known. */
struct slice pattern_prefix(const struct pattern *pattern);

/* How many bytes at the start of a glob's source stand only for themselves. */
size_t pattern_literal_length(struct slice glob);

/* Whether it matches whatever starts with its prefix. */
bool pattern_is_open_ended(const struct pattern *pattern);

/* False only when no name can match both. */
bool pattern_may_overlap(const struct pattern *a, const struct pattern *b);

/* The same for a glob's source, such as a shape. It also looks at how the two end. */
bool pattern_may_overlap_glob(const struct pattern *pattern, struct slice glob);

/* True only when `wide` matches every name that `narrow` does. For patterns without options. */
bool pattern_covers(const struct pattern *wide, const struct pattern *narrow);

#endif
