/* The sum of some keys: how many they are, of which types, and what they hold. Previews and effects
 * both count with it. sizing.h gets the numbers from Redis. */
#ifndef PROXY_IMPACT_TALLY_H
#define PROXY_IMPACT_TALLY_H

#include "proxy/impact/inquiry.h"

#define UNKNOWN_TYPE "unknown" /* counts the keys whose TYPE was refused */

enum {
    MAX_TYPES = 32, /* that are told apart; the last place is for all the others */
    TYPE_NAME_SIZE = 16,
    TALLY_MEMBERS = 3, /* that tally_encode() appends */
};

/* Start it zeroed. */
struct tally {
    int64_t keys, elements, memory;
    bool lacks_elements, lacks_memory; /* some key's number is missing from that sum */
    struct type_count {
        char name[TYPE_NAME_SIZE];
        int64_t keys;
    } types[MAX_TYPES]; /* in the order of their names */
    size_t type_count;
};

/* The command that counts the elements of a key for which TYPE answers `type`. NULL if such a key
 * counts as one element, as a string or a module's value does. */
const char *tally_length_command(struct slice type);

/* Adds a key that exists. `length` and `memory` may be NOT_KNOWN. */
void tally_add_key(struct tally *tally, struct slice type, int64_t length, int64_t memory);

/* Both append `keys`, `types` and `memory` to a map that is open. A memory that is not known is
 * null in RESP, and left out of JSON. */
void tally_encode(const struct tally *tally, struct buffer *out, int protocol);
void tally_write_json(const struct tally *tally, struct buffer *json);

#endif
