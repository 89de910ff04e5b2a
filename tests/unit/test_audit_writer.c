/* The writer against a real store, read back through the pager. */
#include <pthread.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "audit/store/pager.h"
#include "policy/base/rfc3339.h"
#include "tests/unit/audit_support.h"

static void await_state(struct audit_writer *writer, enum audit_state state)
{
    for (int i = 0; i < 20000 && audit_writer_state(writer) != state; i++)
        usleep(1000);
    assert_int_equal(audit_writer_state(writer), state);
}

static void test_the_chain_goes_on_after_reopening(void **state)
{
    struct buffer json = {0};
    struct audit_writer *writer = open_writer(MIB);
    assert_int_equal(audit_writer_durable(writer), 1);
    assert_int_equal(audit_writer_append(writer, &GET, 0, &json), 2);
    await_durable(writer, 2);
    close_writer(writer);
    close_writer(open_writer(MIB));

    json_t *trail = read_trail();
    const char *events[] = {"start", "read", "stop", "start", "stop"};
    assert_int_equal(json_array_size(trail), COUNT_OF(events));
    for (size_t i = 0; i < COUNT_OF(events); i++)
        assert_string_equal(text_of(trail, i + 1, "event"), events[i]);
    assert_string_equal(text_of(trail, 4, "note"), "");

    json_object_del(json_array_get(trail, 1), "hash");
    char *stored = json_dumps(json_array_get(trail, 1), JSON_COMPACT);
    assert_string_equal(buffer_string(&json), stored);
    struct stat folder;
    assert_int_equal(stat("store", &folder), 0);
    assert_int_equal(folder.st_mode & 0777, 0700);
    free(stored);
    buffer_free(&json);
    json_decref(trail);
}

static void test_a_crash_keeps_what_was_durable_and_is_noted(void **state)
{
    pid_t child = fork();
    if (child == 0) {
        struct audit_writer *writer = open_writer(MIB);
        await_durable(writer, audit_writer_append(writer, &GET, AUDIT_URGENT, NULL));
        _exit(0);
    }
    assert_int_equal(waitpid(child, NULL, 0), child);
    close_writer(open_writer(MIB));
    json_t *trail = read_trail();
    assert_string_equal(text_of(trail, 2, "command"), "GET");
    assert_contains(text_of(trail, 3, "note"), "unclean");
    json_decref(trail);
}

static void test_freezes_outlast_a_restart(void **state)
{
    char long_name[600] = {0};
    memset(long_name, 'c', sizeof long_name - 1);
    const char *names[] = {"orders", "cache", long_name, "cache"};
    struct audit_writer *writer = open_writer(MIB);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct audit_record record = {.event = EVENT_FREEZE, .connection = names[i]};
        await_durable(writer, audit_writer_append_freeze(writer, &record, i < 3, SLICE("a note")));
    }
    close_writer(writer);
    writer = open_writer(MIB);
    assert_true(audit_writer_was_frozen(writer, "orders"));
    assert_true(audit_writer_was_frozen(writer, long_name));
    assert_false(audit_writer_was_frozen(writer, "cache"));
    close_writer(writer);
}

static void test_closing_records_the_open_folds(void **state)
{
    struct audit_writer *writer = open_writer(MIB);
    for (int i = 0; i < 5; i++)
        assert_int_equal(audit_writer_append(writer, &GET, AUDIT_FOLD, NULL), 2);
    close_writer(writer);
    json_t *trail = read_trail();
    assert_int_equal(json_integer_value(json_object_get(json_array_get(trail, 2), "times")), 4);
    assert_string_equal(text_of(trail, 4, "event"), "stop");
    json_decref(trail);
}

static void *append_many(void *writer)
{
    for (unsigned i = 0; i < 5000; i++)
        audit_writer_append(writer, &GET, i % 100 ? 0 : AUDIT_URGENT, NULL);
    return NULL;
}

static void test_threads_share_one_sequence_that_can_be_bisected(void **state)
{
    struct audit_writer *writer = open_writer(64 * MIB);
    pthread_t threads[3];
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_create(&threads[i], NULL, append_many, writer);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_join(threads[i], NULL);
    close_writer(writer);
    json_t *trail = read_trail();
    assert_int_equal(json_array_size(trail), 15002);

    struct error error;
    struct pager *pager = pager_open("store", &error);
    for (size_t seq = 1; seq <= 15002; seq += 577) {
        const char *time = text_of(trail, seq, "time");
        int64_t time_ms;
        uint64_t after = 0;
        assert_true(rfc3339_parse_time(time, &time_ms));
        assert_true(pager_skip_before(pager, time_ms, &after, &error));
        assert_true(strcmp(text_of(trail, after, "time"), time) < 0);
        assert_string_equal(text_of(trail, after + 1, "time"), time);
    }
    pager_close(pager);
    json_decref(trail);
}

static void test_a_full_store_keeps_a_reserve_and_can_grow(void **state)
{
    struct audit_writer *writer = open_writer(MIB);
    uint64_t seq = 0;
    for (enum audit_state now; (now = audit_writer_state(writer)) != AUDIT_FULL;) {
        assert_int_not_equal(now, AUDIT_FAILED);
        if (now == AUDIT_READY)
            seq = audit_writer_append(writer, &GET, 0, NULL);
        else
            await_durable(writer, seq);
    }
    close_writer(writer);
    assert_contains(buffer_string(&warnings), "80%");
    assert_contains(buffer_string(&warnings), "is full");

    writer = open_writer(MIB);
    assert_int_equal(audit_writer_state(writer), AUDIT_FULL);
    append_many(writer);
    await_state(writer, AUDIT_FAILED);
    audit_writer_resize(writer, 8 * MIB);
    await_state(writer, AUDIT_READY);
    close_writer(writer);
    assert_trail_length(seq + 5003);
}

static void test_the_smallest_store_can_restart_when_full(void **state)
{
    struct audit_writer *writer = open_writer(256 * KIB);
    while (audit_writer_state(writer) == AUDIT_READY)
        await_durable(writer, audit_writer_append(writer, &GET, AUDIT_URGENT, NULL));
    for (int i = 0; i < 10; i++) {
        assert_int_equal(audit_writer_state(writer), AUDIT_FULL);
        close_writer(writer);
        writer = open_writer(256 * KIB);
    }
    close_writer(writer);
}

static void test_failed_commits_are_retried_and_lose_nothing(void **state)
{
    struct audit_writer *writer = open_writer(64 * MIB);
    struct rlimit before;
    getrlimit(RLIMIT_FSIZE, &before);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){8192, before.rlim_max});
    audit_writer_append(writer, &GET, AUDIT_URGENT, NULL);
    await_state(writer, AUDIT_FAILED);
    append_many(writer);
    uint64_t durable = audit_writer_durable(writer);
    setrlimit(RLIMIT_FSIZE, &before);

    assert_int_equal(durable, 1);
    await_durable(writer, 5002);
    await_state(writer, AUDIT_READY);
    close_writer(writer);
    assert_trail_length(5003);
    assert_contains(buffer_string(&warnings), "cannot write the audit store");
    assert_contains(buffer_string(&warnings), "can be written again");
}

static void test_nothing_is_durable_in_a_deleted_or_emptied_store(void **state)
{
    for (int deleted = 1; deleted >= 0; deleted--) {
        struct audit_writer *writer = open_writer(MIB);
        assert_int_equal(deleted ? unlink("store/data.mdb") : truncate("store/data.mdb", 0), 0);
        audit_writer_append(writer, &GET, AUDIT_URGENT, NULL);
        await_state(writer, AUDIT_FAILED);
        struct error error;
        assert_false(audit_writer_close(writer, &error));
        assert_contains(error.text, "2 audit records are lost");
        assert_contains(error.text, deleted ? "deleted" : "truncated");
    }
}

static void test_long_records_keep_their_place_among_short_ones(void **state)
{
    static struct slice keys[100000]; /* enough for the writer to give its memory back */
    char name[100];
    memset(name, 'k', sizeof name);
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        keys[i] = (struct slice){name, sizeof name};
    struct audit_record del = {.event = EVENT_WRITE, .keys = {keys, COUNT_OF(keys)}};

    struct audit_writer *writer = open_writer(64 * MIB);
    struct buffer json = {0};
    audit_writer_append(writer, &GET, 0, NULL);
    uint64_t last = audit_writer_append(writer, &del, AUDIT_FOLD, &json);
    await_durable(writer, audit_writer_append(writer, &GET, AUDIT_URGENT, NULL));
    close_writer(writer);

    json_t *trail = read_trail();
    size_t seen = 0;
    for (size_t seq = 3; seq <= last; seq++)
        seen += json_array_size(json_object_get(json_array_get(trail, seq - 1), "keys"));
    assert_int_equal(seen, COUNT_OF(keys));
    assert_string_equal(text_of(trail, 2, "command"), "GET");
    assert_string_equal(text_of(trail, last + 1, "command"), "GET");
    json_object_del(json_array_get(trail, last - 1), "hash");
    char *stored = json_dumps(json_array_get(trail, last - 1), JSON_COMPACT);
    assert_string_equal(buffer_string(&json), stored);
    assert_int_equal(buffer_length(&warnings), 0);
    free(stored);
    buffer_free(&json);
    json_decref(trail);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_the_chain_goes_on_after_reopening),
        TEST(test_a_crash_keeps_what_was_durable_and_is_noted),
        TEST(test_freezes_outlast_a_restart),
        TEST(test_closing_records_the_open_folds),
        TEST(test_threads_share_one_sequence_that_can_be_bisected),
        TEST(test_a_full_store_keeps_a_reserve_and_can_grow),
        TEST(test_the_smallest_store_can_restart_when_full),
        TEST(test_failed_commits_are_retried_and_lose_nothing),
        TEST(test_nothing_is_durable_in_a_deleted_or_emptied_store),
        TEST(test_long_records_keep_their_place_among_short_ones),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
