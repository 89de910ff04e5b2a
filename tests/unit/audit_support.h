/* A real store in a folder of the test's own, for the tests of the audit trail. */
#ifndef TESTS_UNIT_AUDIT_SUPPORT_H
#define TESTS_UNIT_AUDIT_SUPPORT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>
#include <jansson.h>

#include "audit/writer.h"

#define assert_contains(text, part) assert_non_null(strstr(text, part))

/* Runs in a new folder, with a signing key in "key". The store goes in "store". */
#define TEST(name) cmocka_unit_test_setup_teardown(name, enter_folder, remove_folder)

extern const struct audit_record GET;
extern struct buffer warnings; /* read only after the audit thread has ended */

int enter_folder(void **state);
int remove_folder(void **state);
void write_key(const char *path);

struct audit_writer *open_writer(uint64_t max_size);
void close_writer(struct audit_writer *writer);
void assert_open_refused(const char *why);
void await_durable(struct audit_writer *writer, uint64_t seq);

/* Every record, having checked the numbering, the times and the chain. */
json_t *read_trail(void);
const char *text_of(json_t *trail, size_t seq, const char *member);
void assert_trail_length(size_t length);

#endif
