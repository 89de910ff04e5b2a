#include "policy/pattern/pattern.h"

#include <stdlib.h>

#include "policy/pattern/pattern_glob.h"
#include "policy/pattern/pattern_regex.h"

struct pattern {
    struct slice source, prefix;
    bool literal;    /* it matches its prefix and nothing else */
    bool open_ended; /* it matches whatever starts with its prefix */
    struct glob *glob;
    struct regex *regex;
};

/* Takes over `prefix`. */
static struct pattern *pattern_new(struct slice source, struct buffer *prefix)
{
    struct pattern *pattern = memory_new(1, sizeof *pattern);
    pattern->source = slice_copy(source);
    pattern->prefix = slice_copy(buffer_slice(prefix));
    buffer_free(prefix);
    return pattern;
}

struct pattern *pattern_new_glob(struct slice source, unsigned options)
{
    struct glob *glob = glob_new(source, options & PATTERN_IGNORE_CASE);
    struct buffer prefix = {0};
    bool literal = glob_append_prefix(glob, &prefix);
    struct pattern *pattern = pattern_new(source, &prefix);
    pattern->glob = glob;
    pattern->literal = literal;
    /* An escape would make the source's start longer than the prefix. */
    pattern->open_ended =
        !literal && slice_equal(slice_after(source, pattern->prefix.length), SLICE("*"));
    return pattern;
}

struct pattern *pattern_new_regex(struct slice source, unsigned options, struct error *error)
{
    struct regex *regex = regex_new(source, options, error);
    if (!regex)
        return NULL;
    struct buffer prefix = {0};
    if (!(options & (PATTERN_IGNORE_CASE | PATTERN_SEARCH)))
        regex_append_prefix(source, &prefix);
    struct pattern *pattern = pattern_new(source, &prefix);
    pattern->regex = regex;
    return pattern;
}

void pattern_free(struct pattern *pattern)
{
    if (!pattern)
        return;
    glob_free(pattern->glob);
    regex_free(pattern->regex);
    slice_free(pattern->source);
    slice_free(pattern->prefix);
    free(pattern);
}

enum match pattern_match(const struct pattern *pattern, struct slice subject)
{
    if (pattern->open_ended) /* as most are */
        return slice_starts_with(subject, pattern->prefix) ? MATCH_YES : MATCH_NO;
    return pattern->glob ? glob_match(pattern->glob, subject)
                         : regex_match(pattern->regex, subject);
}

enum match pattern_list_match(const struct pattern_list *list, struct slice subject)
{
    enum match result = MATCH_NO;
    for (size_t i = 0; i < list->count && result != MATCH_YES; i++) {
        enum match match = pattern_match(list->items[i], subject);
        if (match != MATCH_NO)
            result = match;
    }
    return result;
}

size_t pattern_budget(const struct pattern *pattern, size_t length)
{
    return pattern->regex ? regex_budget(pattern->regex, length) : 0;
}

enum match pattern_find(const struct pattern *pattern, struct slice subject, size_t from,
                        size_t *budget, struct slice *found)
{
    return pattern->regex ? regex_find(pattern->regex, subject, from, budget, found) : MATCH_FAILED;
}

struct slice pattern_source(const struct pattern *pattern)
{
    return pattern->source;
}

struct slice pattern_prefix(const struct pattern *pattern)
{
    return pattern->prefix;
}

size_t pattern_literal_length(struct slice glob)
{
    size_t length = 0;
    while (length < glob.length && !slice_contains(SLICE(PATTERN_GLOB_SPECIALS), glob.data[length]))
        length++;
    return length;
}

bool pattern_is_open_ended(const struct pattern *pattern)
{
    return pattern->open_ended;
}

bool pattern_may_overlap(const struct pattern *a, const struct pattern *b)
{
    if (!slice_starts_with(a->prefix, b->prefix) && !slice_starts_with(b->prefix, a->prefix))
        return false;
    if (a->literal)
        return pattern_match(b, a->prefix) != MATCH_NO;
    return !b->literal || pattern_match(a, b->prefix) != MATCH_NO;
}

bool pattern_may_overlap_glob(const struct pattern *pattern, struct slice glob)
{
    struct pattern *other = pattern_new_glob(glob, 0);
    bool overlaps = pattern_may_overlap(pattern, other) &&
                    (!pattern->glob || glob_ends_agree(pattern->glob, other->glob));
    pattern_free(other);
    return overlaps;
}

bool pattern_covers(const struct pattern *wide, const struct pattern *narrow)
{
    if (narrow->literal)
        return pattern_match(wide, narrow->prefix) == MATCH_YES;
    if (!wide->glob == !narrow->glob && slice_equal(wide->source, narrow->source))
        return true;
    return wide->open_ended && slice_starts_with(narrow->prefix, wide->prefix);
}
