/* A name is read as phrases, such as "task-meta-17", between separators such as ':'. A phrase is
 * words of letters and digits, with joiners between them. */
#include "policy/pattern/shape.h"

#include <arpa/inet.h>

#include "policy/base/text.h"
#include "policy/pattern/pattern.h"

#define FOUR "????"
#define HEX "[0-9a-fA-F]"

enum {
    UUID_LENGTH = 36,
    SHORTEST_HEX = 8, /* with no digit in it; shorter ones may be words, such as "feed" */
    LONGEST_WORD = 24,
};

struct writer {
    struct buffer *glob;
    size_t star_end; /* the length of the glob just after its latest star, or 0 */
};

enum byte_class {
    DIGIT = 1 << 0,
    LOWER = 1 << 1,
    UPPER = 1 << 2,
    WIDE = 1 << 3, /* part of a character beyond ASCII */
    HEX_LETTER = 1 << 4,
    JOINER = 1 << 5,
    IPV6_MARK = 1 << 6,
    CONTROL = 1 << 7,

    LETTER = LOWER | UPPER | WIDE,
    HEX_DIGIT = DIGIT | HEX_LETTER,
    IN_WORD = LETTER | DIGIT,
    IN_PHRASE = IN_WORD | JOINER,
    IN_IPV6 = HEX_DIGIT | IPV6_MARK,
};

// clang-format off
static const unsigned char CLASSES[256] = {
    [0 ... 0x1f] = CONTROL, [0x7f] = CONTROL, [0x80 ... 0xff] = WIDE, ['0' ... '9'] = DIGIT,
    ['a' ... 'f'] = LOWER | HEX_LETTER, ['g' ... 'z'] = LOWER,
    ['A' ... 'F'] = UPPER | HEX_LETTER, ['G' ... 'Z'] = UPPER,
    ['-'] = JOINER, ['_'] = JOINER, ['+'] = JOINER, ['%'] = JOINER, ['\''] = JOINER, ['@'] = JOINER,
    ['.'] = JOINER | IPV6_MARK, [':'] = IPV6_MARK,
};
// clang-format on

static bool is(char byte, enum byte_class class)
{
    return CLASSES[(unsigned char)byte] & class;
}

/* How many bytes at the start of `text` are of the class. */
static inline size_t span(struct slice text, enum byte_class class)
{
    size_t length = 0;
    while (length < text.length && is(text.data[length], class))
        length++;
    return length;
}

static bool has(struct slice text, enum byte_class class)
{
    unsigned found = 0;
    for (size_t i = 0; i < text.length; i++)
        found |= CLASSES[(unsigned char)text.data[i]];
    return found & class;
}

/* Ids with only a joiner between them, as in a date or an IPv4 address, are one id. */
static void put_star(struct writer *writer)
{
    struct slice since = slice_after(buffer_slice(writer->glob), writer->star_end);
    if (writer->star_end > 0 && span(since, JOINER) == since.length) {
        buffer_truncate(writer->glob, writer->star_end);
        return;
    }
    buffer_append_byte(writer->glob, '*');
    writer->star_end = buffer_length(writer->glob);
}

static void put_separator(struct writer *writer, char byte)
{
    if (byte == '*' || byte == '?' || byte == '[' || byte == ']' || byte == '\\')
        buffer_append_byte(writer->glob, '\\');
    buffer_append_byte(writer->glob, (char)(is(byte, CONTROL) ? '?' : byte));
}

static bool starts_with_uuid(struct slice text)
{
    if (text.length < UUID_LENGTH)
        return false;
    for (size_t i = 0; i < UUID_LENGTH; i++) {
        bool dash = i == 8 || i == 13 || i == 18 || i == 23;
        if (dash ? text.data[i] != '-' : !is(text.data[i], HEX_DIGIT))
            return false;
    }
    return true;
}

/* Redis's own channels, such as "__keyspace@0__", are none. */
static bool is_mail_address(struct slice phrase)
{
    return slice_contains(phrase, '@') && !slice_starts_with(phrase, SLICE("__keyspace@")) &&
           !slice_starts_with(phrase, SLICE("__keyevent@"));
}

/* The length of the IPv6 address that `text` starts with, or 0. */
static size_t ipv6_length(struct slice text)
{
    char address[INET6_ADDRSTRLEN];
    struct slice run = slice_first(text, span(slice_first(text, sizeof address - 1), IN_IPV6));
    size_t colons = 0;
    for (size_t i = 0; i < run.length; i++)
        colons += run.data[i] == ':';
    if (colons < 2 || (colons < 7 && !memmem(run.data, run.length, "::", 2)))
        return 0;

    /* The run may go on into what follows the address, as in "fe80::1:failures". */
    struct in6_addr parsed;
    for (size_t length = run.length; length > 2; length--) {
        *(char *)mempcpy(address, run.data, length) = '\0';
        bool ends_word = length == text.length || !is(text.data[length], IN_WORD);
        if (ends_word && inet_pton(AF_INET6, address, &parsed) == 1)
            return strpbrk(address, "0123456789") ? length : 0;
    }
    return 0;
}

/* In camelCase, a capital is followed by a few small letters. In a token, case changes at random.
 */
static bool is_random(struct slice word)
{
    size_t capitals = 0, smalls = 0;
    for (size_t i = 0; i < word.length; i++) {
        capitals += i > 0 && is(word.data[i], UPPER);
        smalls += is(word.data[i], LOWER);
    }
    if (capitals == 0 || smalls == 0)
        return false;
    size_t letters = span(word, LETTER);
    bool inner_digits = letters + span(slice_after(word, letters), DIGIT) < word.length;
    return inner_digits || (word.length >= 6 && smalls < 2 * capitals);
}

static bool has_random_word(struct slice phrase)
{
    while (phrase.length > 0) {
        struct slice word = slice_first(phrase, span(phrase, IN_WORD));
        if (is_random(word))
            return true;
        phrase = slice_after(phrase, word.length + 1);
    }
    return false;
}

/* "shard12" keeps its letters. Any other word with a digit is an id. */
static void put_word(struct writer *writer, struct slice word)
{
    size_t letters = span(word, LETTER);
    size_t digits = span(slice_after(word, letters), DIGIT);
    bool hex = span(word, HEX_DIGIT) == word.length && (digits > 0 || word.length >= SHORTEST_HEX);
    bool id = hex || letters + digits < word.length || letters > LONGEST_WORD;
    if (!id)
        buffer_append(writer->glob, slice_first(word, letters));
    if (id || digits > 0)
        put_star(writer);
}

/* A token can hold joiners, so all is part of it but a prefix of plain words, as in "sk_live_". */
static void put_token(struct writer *writer, struct slice phrase)
{
    for (;;) {
        size_t length = span(phrase, LOWER);
        if (length < 2 || length == phrase.length || !is(phrase.data[length], JOINER))
            break;
        put_word(writer, slice_first(phrase, length));
        buffer_append_byte(writer->glob, phrase.data[length]);
        phrase = slice_after(phrase, length + 1);
    }
    put_star(writer);
}

static void put_words(struct writer *writer, struct slice phrase)
{
    while (phrase.length > 0) {
        size_t length = span(phrase, IN_WORD);
        if (length == 0) {
            buffer_append_byte(writer->glob, phrase.data[length++]);
        } else if (starts_with_uuid(phrase)) {
            length = UUID_LENGTH;
            put_star(writer);
        } else {
            put_word(writer, slice_first(phrase, length));
        }
        phrase = slice_after(phrase, length);
    }
}

/* Writes what `rest` starts with, and returns how many bytes that stands for. */
static size_t put_next(struct writer *writer, struct slice rest)
{
    struct slice phrase = slice_first(rest, span(rest, IN_PHRASE));
    if (phrase.length == 0) {
        put_separator(writer, rest.data[0]);
        return 1;
    }
    size_t address = is_mail_address(phrase) ? phrase.length : ipv6_length(rest);
    if (address > 0) {
        put_star(writer);
        return address;
    }
    if (!has(phrase, UPPER) || !has_random_word(phrase)) {
        put_words(writer, phrase);
        return phrase.length;
    }
    put_token(writer, phrase);
    size_t length = phrase.length;
    while (length < rest.length && (is(rest.data[length], IN_PHRASE) || rest.data[length] == '/' ||
                                    rest.data[length] == '='))
        length++; /* the rest of a token in Base64 */
    return length;
}

/* The name, or if it is binary or too long, the whole parts that come before that. */
static struct slice readable_start(struct slice name)
{
    size_t length = 0, parts_end = 0;
    bool met_control = false;
    if (name.length <= SHAPE_LONGEST_NAME && !has(name, CONTROL | WIDE))
        return name;
    while (length < name.length) {
        char byte = name.data[length];
        size_t step = byte & 0x80 ? text_character_length(slice_after(name, length)) : byte != '\0';
        if (step == 0 || length + step > SHAPE_LONGEST_NAME)
            return slice_first(name, parts_end);
        length += step;
        met_control |= is(byte, CONTROL);
        if (byte == ':' && !met_control)
            parts_end = length;
    }
    return name;
}

static void put_text(struct writer *writer, struct slice text)
{
    while (text.length > 0)
        text = slice_after(text, put_next(writer, text));
}

void shape_append(struct buffer *glob, struct slice name)
{
    struct writer writer = {.glob = glob};
    struct slice readable = readable_start(name);
    put_text(&writer, readable);
    if (readable.length < name.length || name.length == 0)
        put_star(&writer);
}

/* What may stand before the star of the id that `name` starts with. */
static const char *start_of_id(struct slice name)
{
    if (is_mail_address(slice_first(name, span(name, IN_PHRASE))))
        return "*@";
    if (starts_with_uuid(name))
        return FOUR FOUR "-" FOUR "-" FOUR "-" FOUR "-" FOUR FOUR FOUR;
    if (span(slice_first(name, SHORTEST_HEX), HEX_DIGIT) == SHORTEST_HEX)
        return HEX HEX HEX HEX HEX HEX HEX HEX;
    return span(name, DIGIT) > 0 ? "[0-9]" : "";
}

void shape_append_narrow(struct buffer *glob, struct slice name)
{
    size_t start = buffer_length(glob);
    shape_append(glob, name);
    if (buffer_slice(glob).data[start] != '*')
        return;
    buffer_truncate(glob, start);
    buffer_append_text(glob, start_of_id(name));
    shape_append(glob, name);
}

void shape_append_pattern(struct buffer *glob, struct slice pattern)
{
    struct writer writer = {.glob = glob};
    struct slice rest = readable_start(pattern);
    bool cut = rest.length < pattern.length || pattern.length == 0;
    while (rest.length > 0) {
        size_t length = pattern_literal_length(rest);
        put_text(&writer, slice_first(rest, length));
        if (length == rest.length)
            break;
        put_star(&writer);
        if (rest.data[length] == '[' || rest.data[length] == '\\')
            return; /* the star stands for all the rest */
        rest = slice_after(rest, length + 1);
    }
    if (cut)
        put_star(&writer);
}
