#include "tests/unit/audit_support.h"

#include <stdlib.h>
#include <unistd.h>

#include <openssl/pem.h>
#include <openssl/sha.h>

#include "audit/store/pager.h"
#include "policy/base/text.h"

const struct audit_record GET = {.event = EVENT_READ, .user = "support1", .command = "GET"};

struct buffer warnings;

static void keep_warning(void *context, const char *text)
{
    buffer_format(context, "%s\n", text);
}

void write_key(const char *path)
{
    EVP_PKEY *key = EVP_PKEY_Q_keygen(NULL, NULL, "ED25519");
    FILE *file = fopen(path, "w");
    assert_true(PEM_write_PrivateKey(file, key, NULL, NULL, 0, NULL, NULL));
    fclose(file);
    EVP_PKEY_free(key);
}

int enter_folder(void **state)
{
    *state = strdup(P_tmpdir "/respgate-audit-XXXXXX");
    assert_int_equal(chdir(mkdtemp(*state)), 0);
    write_key("key");
    return 0;
}

int remove_folder(void **state)
{
    const char *names[] = {"key",           "store/data.mdb", "store/lock.mdb",
                           "store/ballast", "store",          *state};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        remove(names[i]);
    free(*state);
    buffer_free(&warnings);
    return 0;
}

static struct audit_writer *try_open(uint64_t max_size, struct error *error)
{
    struct audit_settings settings = {.path = "store",
                                      .signing_key = "key",
                                      .max_size = max_size,
                                      .on_warning = keep_warning,
                                      .context = &warnings};
    return audit_writer_open(&settings, error);
}

struct audit_writer *open_writer(uint64_t max_size)
{
    struct error error;
    struct audit_writer *writer = try_open(max_size, &error);
    if (!writer)
        fail_msg("%s", error.text);
    return writer;
}

void close_writer(struct audit_writer *writer)
{
    struct error error;
    if (!audit_writer_close(writer, &error))
        fail_msg("%s", error.text);
}

void assert_open_refused(const char *why)
{
    struct error error;
    assert_null(try_open(MIB, &error));
    assert_contains(error.text, why);
}

void await_durable(struct audit_writer *writer, uint64_t seq)
{
    for (int i = 0; i < 20000 && audit_writer_durable(writer) < seq; i++)
        usleep(1000);
    assert_true(audit_writer_durable(writer) >= seq);
}

const char *text_of(json_t *trail, size_t seq, const char *member)
{
    const char *text = json_string_value(json_object_get(json_array_get(trail, seq - 1), member));
    return text ? text : "";
}

static void check_hash(struct slice line, unsigned char hash[32], const char *claimed)
{
    struct buffer input = {0};
    buffer_append(&input, (struct slice){(char *)hash, 32});
    buffer_append(&input, slice_first(line, line.length - strlen(",\"hash\":\"\"}") - 64));
    buffer_append_byte(&input, '}');
    SHA256((unsigned char *)input.data, buffer_length(&input), hash);
    buffer_truncate(&input, 0);
    text_append_hex(&input, hash, 32);
    assert_string_equal(buffer_string(&input), claimed);
    buffer_free(&input);
}

json_t *read_trail(void)
{
    struct error error;
    struct buffer lines = {0};
    struct pager *pager = pager_open("store", &error);
    assert_non_null(pager);
    for (uint64_t after = 0, before = 1; after != before;) {
        before = after;
        assert_true(pager_next_page(pager, &after, &lines, &error));
    }
    pager_close(pager);

    json_t *trail = json_array();
    unsigned char hash[32] = {0};
    struct slice rest = buffer_slice(&lines);
    for (struct slice line; slice_split(&rest, '\n', &line);) {
        json_t *record = json_loadb(line.data, line.length, JSON_REJECT_DUPLICATES, NULL);
        assert_int_equal(json_array_append_new(trail, record), 0);
        size_t seq = json_array_size(trail);
        assert_int_equal(json_integer_value(json_object_get(record, "seq")), seq);
        assert_true(strcmp(text_of(trail, seq - 1, "time"), text_of(trail, seq, "time")) <= 0);
        check_hash(line, hash, text_of(trail, seq, "hash"));
    }
    buffer_free(&lines);
    return trail;
}

void assert_trail_length(size_t length)
{
    json_t *trail = read_trail();
    assert_int_equal(json_array_size(trail), length);
    json_decref(trail);
}
