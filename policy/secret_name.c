#include "policy/secret_name.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include <openssl/evp.h>

#include "policy/base/cipher.h"

#define MARK "hash:"
#define HEX_DIGITS "0123456789abcdef"
#define WORD_BREAKS " \t\r\n\"'`<>,;"
#define OPENING_PUNCTUATION "([{"
#define CLOSING_PUNCTUATION ".:!?)]}"

enum {
    DIGEST_BYTES = 10,
    ENDING_LENGTH = sizeof MARK - 1 + (size_t)2 * DIGEST_BYTES,
    SHORTEST_QUOTED_PART = 6, /* a shorter one would be found in ordinary words */
    MOST_KNOWN_NAMES = 32,
    LONGEST_WRAPPER = 64,
    LONGEST_COMPILED_GLOB = 1024,
};

static bool is_one_of(char byte, const char *bytes)
{
    return byte != '\0' && strchr(bytes, byte);
}

/* The key's name in __keyspace@0__:<key> or __tail_after__:<id>:<key>; or else all of `name`. */
static struct slice unwrap(struct slice name)
{
    if (!slice_starts_with(name, SLICE("__")))
        return name;
    const char *end = memmem(name.data, slice_first(name, LONGEST_WRAPPER).length, "__:", 3);
    if (!end)
        return name;
    struct slice key = slice_after(name, (size_t)(end - name.data) + 3), id;
    if (slice_starts_with(name, SLICE("__tail_after__:")) && slice_contains(key, ':'))
        (void)slice_split(&key, ':', &id);
    return key;
}

/* Of the patterns that match, the one whose literal start gives the least away; or NULL. */
static const struct pattern *find_pattern(const struct connection *connection, struct slice name)
{
    const struct pattern *found = NULL;
    for (size_t i = 0; i < connection->secret_names.count; i++) {
        const struct pattern *pattern = connection->secret_names.items[i];
        if ((!found || pattern_prefix(pattern).length < pattern_prefix(found).length) &&
            slice_starts_with(name, pattern_prefix(pattern)) &&
            pattern_match(pattern, name) != MATCH_NO)
            found = pattern;
    }
    return found;
}

/* As find_pattern(), and narrows `*name` to the key inside it if that is the secret. */
static const struct pattern *find_wrapped(const struct connection *connection, struct slice *name)
{
    struct slice key = unwrap(*name);
    const struct pattern *pattern =
        key.length < name->length ? find_pattern(connection, key) : NULL;
    if (!pattern)
        return find_pattern(connection, *name);
    *name = key;
    return pattern;
}

bool secret_name_matches(const struct connection *connection, struct slice name)
{
    return pattern_list_match(&connection->secret_names, name) != MATCH_NO;
}

bool secret_name_is_in(const struct connection *connection, struct slice name)
{
    return find_wrapped(connection, &name) != NULL;
}

/* ---- Globs. */

static size_t common_length(struct slice a, struct slice b)
{
    size_t length = 0;
    while (length < a.length && length < b.length && a.data[length] == b.data[length])
        length++;
    return length;
}

static bool is_only_stars(struct slice glob)
{
    size_t stars = 0;
    while (stars < glob.length && glob.data[stars] == '*')
        stars++;
    return stars == glob.length;
}

/* Adds the reach of what follows the first `skipped` bytes, for names with this literal start. */
static void add_reach(struct secret_reach *reach, struct slice glob, size_t skipped, bool is_prefix,
                      struct slice start)
{
    struct slice rest = slice_after(glob, skipped);
    struct slice plain = is_prefix ? rest : slice_first(rest, pattern_literal_length(rest));
    size_t common = common_length(plain, start);
    bool is_literal = !is_prefix && plain.length == rest.length;
    if (common < start.length && (common < plain.length || is_literal))
        return;
    reach->overlaps = true;
    reach->within |= common > 0 && common == start.length;
    if (is_only_stars(slice_after(rest, common)))
        return;
    size_t open = pattern_literal_length(slice_first(glob, skipped + common));
    reach->open = reach->probes && reach->open < open ? reach->open : open;
    reach->probes = true;
}

static struct secret_reach reach_of(const struct connection *connection, struct slice glob,
                                    bool is_prefix)
{
    struct secret_reach reach = {0};
    size_t wrapper = is_prefix ? 0 : glob.length - unwrap(glob).length;
    for (size_t i = 0; i < connection->secret_names.count; i++) {
        struct slice start = pattern_prefix(connection->secret_names.items[i]);
        add_reach(&reach, glob, wrapper, is_prefix, start);
        if (wrapper > 0 && start.length > 0)
            add_reach(&reach, glob, 0, is_prefix, start);
        /* A star can stand for the end of a wrapper, as in __key*abc. */
        if (wrapper == 0 && !is_prefix && pattern_literal_length(glob) < glob.length)
            add_reach(&reach, glob, 0, false, SLICE("__keyspace@"));
    }
    return reach;
}

struct secret_reach secret_reach_of_glob(const struct connection *connection, struct slice glob)
{
    return reach_of(connection, glob, false);
}

struct secret_reach secret_reach_of_prefix(const struct connection *connection, struct slice prefix)
{
    return reach_of(connection, prefix, true);
}

bool secret_glob_is_plain(const struct connection *connection, struct slice glob,
                          const struct slice *matches, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (secret_name_is_in(connection, matches[i]))
            return false;
    }
    return count > 0 && !slice_contains(glob, '[');
}

/* The matching pattern with the longest literal start, since a shape can become a grant. */
static const struct pattern *find_narrowest(const struct connection *connection, struct slice name,
                                            const struct pattern *found)
{
    for (size_t i = 0; i < connection->secret_names.count; i++) {
        const struct pattern *pattern = connection->secret_names.items[i];
        if (pattern_prefix(pattern).length > pattern_prefix(found).length &&
            pattern_match(pattern, name) == MATCH_YES)
            found = pattern;
    }
    return found;
}

bool secret_name_append_shape(struct buffer *glob, const struct connection *connection,
                              struct slice name)
{
    struct slice secret = name;
    const struct pattern *pattern = find_wrapped(connection, &secret);
    if (!pattern)
        return false;
    pattern = find_narrowest(connection, secret, pattern);

    /* The policy's own words serve, unless they are a regular expression. */
    struct slice source = pattern_source(pattern);
    struct pattern *as_glob = pattern_new_glob(slice_first(source, LONGEST_COMPILED_GLOB), 0);
    bool serves =
        source.length <= LONGEST_COMPILED_GLOB && pattern_match(as_glob, secret) == MATCH_YES;
    pattern_free(as_glob);

    size_t open = name.length - secret.length + (serves ? 0 : pattern_prefix(pattern).length);
    for (size_t i = 0; i < open; i++) {
        if (is_one_of(name.data[i], PATTERN_GLOB_SPECIALS))
            buffer_append_byte(glob, '\\');
        buffer_append_byte(glob, iscntrl((unsigned char)name.data[i]) ? '?' : name.data[i]);
    }
    buffer_append(glob, serves ? source : SLICE("*"));
    return true;
}

/* ---- Pseudonyms. */

static void keyed_digest(const unsigned char *key, struct slice bytes, unsigned char *digest)
{
    memory_check(EVP_Q_mac(NULL, "HMAC", NULL, "SHA256", NULL, key, MASK_KEY_SIZE,
                           (const unsigned char *)bytes.data, bytes.length, digest, MASK_KEY_SIZE,
                           NULL));
}

static void append_pseudonym(struct buffer *out, const struct connection *connection,
                             struct slice name, size_t open)
{
    unsigned char digest[MASK_KEY_SIZE];
    keyed_digest(connection->name_keys.pseudonym, name, digest);
    buffer_append(out, slice_first(name, open));
    buffer_append(out, SLICE(MARK));
    for (size_t i = 0; i < DIGEST_BYTES; i++) {
        buffer_append_byte(out, HEX_DIGITS[digest[i] >> 4]);
        buffer_append_byte(out, HEX_DIGITS[digest[i] & 15]);
    }
}

struct slice secret_name_digest_in(struct slice name)
{
    if (name.length < ENDING_LENGTH)
        return SLICE_ABSENT;
    struct slice ending = slice_after(name, name.length - ENDING_LENGTH);
    for (size_t i = strlen(MARK); i < ending.length; i++) {
        if (!is_one_of(ending.data[i], HEX_DIGITS))
            return SLICE_ABSENT;
    }
    return slice_starts_with(ending, SLICE(MARK)) ? ending : SLICE_ABSENT;
}

bool secret_name_is_pseudonym(const struct connection *connection, struct slice word)
{
    if (!secret_name_digest_in(word).data)
        return false;
    struct slice start = unwrap(slice_first(word, word.length - ENDING_LENGTH));
    for (size_t i = 0; i < connection->secret_names.count; i++) {
        if (slice_starts_with(pattern_prefix(connection->secret_names.items[i]), start))
            return true;
    }
    return false;
}

void secret_name_append(struct buffer *out, const struct connection *connection, struct slice name)
{
    struct slice secret = name;
    const struct pattern *pattern = find_wrapped(connection, &secret);
    buffer_append(out, slice_first(name, pattern ? name.length - secret.length : name.length));
    if (pattern)
        append_pseudonym(out, connection, secret, pattern_prefix(pattern).length);
}

/* XADD's 5-* has a star, and is no glob. */
static bool is_open_entry_id(struct slice word)
{
    size_t digits = 0;
    while (digits < word.length && isdigit((unsigned char)word.data[digits]))
        digits++;
    return digits > 0 && slice_equal(slice_after(word, digits), SLICE("-*"));
}

void secret_name_append_word(struct buffer *out, const struct connection *connection,
                             struct slice word, bool is_prefix)
{
    bool is_glob = pattern_literal_length(word) < word.length && !is_open_entry_id(word);
    struct secret_reach reach = reach_of(connection, word, is_prefix);
    struct slice secret = word;
    if (secret_name_is_pseudonym(connection, word) || (is_glob && reach.overlaps && !reach.probes))
        buffer_append(out, word);
    else if (!is_glob && find_wrapped(connection, &secret))
        secret_name_append(out, connection, word);
    else if (reach.probes && (is_glob || is_prefix || reach.within))
        append_pseudonym(out, connection, word, reach.open);
    else
        secret_name_append_text(out, connection, word, NULL, 0);
}

void secret_name_append_field(struct buffer *out, const struct connection *connection,
                              struct slice shape)
{
    if (secret_name_matches(connection, shape))
        secret_name_append_word(out, connection, shape, false);
    else
        buffer_append(out, shape);
}

/* ---- Free text. */

static struct slice word_at(struct slice text)
{
    size_t length = 0;
    while (length < text.length && !is_one_of(text.data[length], WORD_BREAKS))
        length++;
    while (length > 0 && is_one_of(text.data[length - 1], CLOSING_PUNCTUATION))
        length--;
    return slice_first(text, length);
}

static bool has_letter(struct slice text)
{
    for (size_t i = 0; i < text.length; i++) {
        if (isalpha((unsigned char)text.data[i]) || (text.data[i] & 0x80))
            return true;
    }
    return false;
}

static bool is_among(struct slice word, const struct slice *names, size_t count)
{
    for (size_t i = 0; i < count && i < MOST_KNOWN_NAMES; i++) {
        if (slice_equal(word, names[i]))
            return true;
    }
    return false;
}

/* A word that starts as secret names do is taken for one, since it may be a name cut short. That
 * does not hold for a `known` name, nor for a start without letters, such as the colon before
 * Django's keys. Returns how many bytes of `text` it has dealt with. */
static size_t take_quoted_name(struct buffer *out, const struct connection *connection,
                               struct slice text, bool starts_word, const struct slice *known,
                               size_t known_count)
{
    bool has_start = false, has_telling_start = false;
    for (size_t i = 0; i < connection->secret_names.count; i++) {
        struct slice start = pattern_prefix(connection->secret_names.items[i]);
        if (start.length > 0 && slice_starts_with(text, start)) {
            has_start = true;
            has_telling_start |= has_letter(start);
        }
    }
    if (!has_start && !starts_word)
        return 0;

    struct slice word = word_at(text);
    struct secret_reach reach = reach_of(connection, word, false);
    if (word.length == 0 || (has_start && !reach.probes))
        return 0;
    if (secret_name_is_pseudonym(connection, word))
        buffer_append(out, word);
    else if (find_pattern(connection, word))
        secret_name_append(out, connection, word);
    else if (has_telling_start && !is_among(word, known, known_count))
        append_pseudonym(out, connection, word, reach.open);
    else
        return 0;
    return word.length;
}

struct known_name {
    struct slice name;
    size_t open;
};

static size_t take_known_name(struct buffer *out, const struct connection *connection,
                              struct slice text, const struct known_name *known)
{
    struct slice part = slice_after(known->name, known->open);
    if (part.length < SHORTEST_QUOTED_PART)
        return 0;
    struct slice quoted = slice_starts_with(text, known->name) ? known->name : part;
    if (!slice_starts_with(text, quoted))
        return 0;
    append_pseudonym(out, connection, known->name, known->open);
    return quoted.length;
}

void secret_name_append_text(struct buffer *out, const struct connection *connection,
                             struct slice text, const struct slice *known, size_t known_count)
{
    struct known_name secrets[MOST_KNOWN_NAMES];
    size_t count = 0;
    for (size_t i = 0; text.length > 0 && i < known_count && count < MOST_KNOWN_NAMES; i++) {
        struct slice name = known[i];
        const struct pattern *pattern = find_wrapped(connection, &name);
        if (pattern && !secret_name_is_pseudonym(connection, name))
            secrets[count++] = (struct known_name){name, pattern_prefix(pattern).length};
    }

    /* No record keeps more of a text than this, and the search is quadratic at worst. */
    struct slice rest = slice_first(text, 4 * KIB);
    struct slice beyond = slice_after(text, rest.length);
    for (bool starts_word = true; rest.length > 0;) {
        size_t taken = 0;
        for (size_t i = 0; i < count && taken == 0; i++)
            taken = take_known_name(out, connection, rest, &secrets[i]);
        bool opens = is_one_of(rest.data[0], WORD_BREAKS OPENING_PUNCTUATION);
        if (taken == 0)
            taken =
                take_quoted_name(out, connection, rest, starts_word && !opens, known, known_count);
        if (taken == 0)
            buffer_append_byte(out, rest.data[taken++]);
        starts_word = opens;
        rest = slice_after(rest, taken);
    }
    if (beyond.length > 0)
        buffer_append(out, SLICE("..."));
}

struct slice secret_name_copy_text(const struct connection *connection, struct slice text,
                                   const struct facts *command)
{
    if (!text.data || !connection_has_secret_names(connection))
        return slice_copy(text);
    size_t count = command ? command->target_count : 0;
    struct slice *known = memory_new(count, sizeof *known);
    for (size_t i = 0; i < count; i++)
        known[i] = command->targets[i].name;
    struct buffer out = {0};
    secret_name_append_text(&out, connection, text, known, count);
    struct slice copy = slice_copy(buffer_slice(&out));
    buffer_free(&out);
    free(known);
    return copy;
}

/* ---- Sealing. */

void secret_name_seal(struct buffer *out, const struct connection *connection, struct slice name)
{
    cipher_seal(out, connection->name_keys.seal, name);
}

bool secret_name_open(struct buffer *out, const struct connection *connection, struct slice sealed)
{
    return connection_has_secret_names(connection) &&
           cipher_open(out, connection->name_keys.seal, sealed);
}
