/* The store's file: which ones open, which are refused, and the zeros written ahead. */
#include <endian.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include <lmdb.h>

#include "audit/store/guard.h"
#include "audit/store/pager.h"
#include "audit/store/prefill.h"
#include "tests/unit/audit_support.h"

static struct sigaction guards_handler; /* for SIGBUS, which cmocka takes over for each test */

/* Flips the last byte but `back` of a stored value, or deletes the value if `back` is negative. */
static void tamper(const char *table, MDB_val key, int back)
{
    MDB_env *env;
    MDB_txn *txn;
    MDB_dbi dbi;
    MDB_val value;
    mdb_env_create(&env);
    mdb_env_set_maxdbs(env, 3);
    assert_int_equal(mdb_env_open(env, "store", 0, 0600), 0);
    assert_int_equal(mdb_txn_begin(env, NULL, 0, &txn), 0);
    assert_int_equal(mdb_dbi_open(txn, table, 0, &dbi), 0);
    assert_int_equal(mdb_get(txn, dbi, &key, &value), 0);
    char copy[512];
    value.mv_data = memcpy(copy, value.mv_data, value.mv_size);
    if (back >= 0) {
        char *byte = &copy[value.mv_size - 1 - (size_t)back];
        *byte = *byte == '0' ? '1' : '0';
    }
    assert_int_equal(back < 0 ? mdb_del(txn, dbi, &key, NULL) : mdb_put(txn, dbi, &key, &value, 0),
                     0);
    assert_int_equal(mdb_txn_commit(txn), 0);
    mdb_env_close(env);
}

static void tamper_with_record(uint64_t seq, int back)
{
    tamper("records", (MDB_val){8, &(uint64_t){htobe64(seq)}}, back);
}

static void test_a_store_has_one_owner_and_one_key(void **state)
{
    struct audit_writer *writer = open_writer(MIB);
    assert_open_refused("in use by another respgate");
    close_writer(writer);
    write_key("key");
    assert_open_refused("signed by another key");
    assert_int_equal(truncate("key", 30), 0);
    assert_open_refused("not an unencrypted Ed25519 private key");
    assert_trail_length(2);
}

static void test_a_tampered_end_is_not_signed_again(void **state)
{
    close_writer(open_writer(MIB));
    tamper_with_record(2, 3);
    assert_open_refused("last record does not match");
    tamper_with_record(2, -1);
    assert_open_refused("last record does not match");
    tamper("meta", (MDB_val){4, "head"}, 140);
    assert_open_refused("signature is false");
    tamper("meta", (MDB_val){4, "head"}, -1);
    assert_open_refused("head is missing");
}

static void test_a_truncated_store_is_refused(void **state)
{
    sigaction(SIGBUS, &guards_handler, NULL);
    close_writer(open_writer(MIB));
    struct stat file;
    assert_int_equal(stat("store/data.mdb", &file), 0);
    for (off_t size = file.st_size - 2048; size >= 0; size -= 2048) {
        struct error error;
        assert_int_equal(truncate("store/data.mdb", size), 0);
        assert_open_refused("truncated");
        assert_null(pager_open("store", &error));
        assert_contains(error.text, "truncated");
    }
}

/* A commit that takes new pages and frees them again, with nothing to lengthen the file after it.
 * Returns whether that left the file short. */
static bool commit_unwritten_pages(size_t length)
{
    struct store store;
    struct error error;
    MDB_txn *txn;
    struct stat file;
    MDB_val key = {7, "scratch"}, value = {length, NULL};
    assert_true(store_open(&store, "store", 64 * MIB, &error));
    assert_int_equal(mdb_txn_begin(store.env, NULL, 0, &txn), 0);
    assert_int_equal(mdb_put(txn, store.meta, &key, &value, MDB_RESERVE), 0);
    assert_int_equal(mdb_del(txn, store.meta, &key, NULL), 0);
    assert_int_equal(mdb_txn_commit(txn), 0);
    assert_int_equal(fstat(store.file, &file), 0);
    bool is_short = (uint64_t)file.st_size < store_extent(&store);
    store_close(&store);
    return is_short;
}

static void test_a_store_that_ends_in_unwritten_free_pages_opens(void **state)
{
    close_writer(open_writer(64 * MIB));
    for (size_t length = 16 * KIB; !commit_unwritten_pages(length); length *= 2)
        assert_true(length < 8 * MIB);
    assert_trail_length(2);
    close_writer(open_writer(64 * MIB));
    assert_trail_length(4);
}

static off_t size_after_quick_commits(size_t batch_length, uint64_t max_size)
{
    struct store store;
    struct prefill prefill = {0};
    struct error error;
    struct stat file;
    assert_true(store_open(&store, "store", MIB, &error));
    for (int i = 0; i < 1000; i++)
        prefill_prepare(&prefill, &store, batch_length, max_size);
    assert_int_equal(fstat(store.file, &file), 0);
    store_close(&store);
    return file.st_size;
}

static void test_zeros_ahead_are_bounded_and_the_trail_grows_into_them(void **state)
{
    close_writer(open_writer(MIB));
    off_t bare = size_after_quick_commits(MIB, MIB);
    assert_true(bare < (off_t)(128 * KIB));
    assert_int_equal(size_after_quick_commits(100, 256 * KIB), bare);
    assert_int_equal(size_after_quick_commits(100, MIB), bare + (off_t)(256 * KIB));

    struct audit_writer *writer = open_writer(MIB);
    for (int i = 0; i < 100; i++)
        await_durable(writer, audit_writer_append(writer, &GET, AUDIT_URGENT, NULL));
    close_writer(writer);
    assert_int_equal(size_after_quick_commits(MIB, MIB), bare + (off_t)(256 * KIB));
    assert_trail_length(104);
}

static void test_a_header_whose_size_overflows_is_refused(void **state)
{
    close_writer(open_writer(MIB));
    const long last_page_offset = 136; /* in each of LMDB's two headers */
    FILE *file = fopen("store/data.mdb", "r+");
    for (long page = 0; page < 2; page++) {
        fseek(file, page * sysconf(_SC_PAGESIZE) + last_page_offset, SEEK_SET);
        fwrite(&(uint64_t){(1ULL << 60) + 3}, sizeof(uint64_t), 1, file);
    }
    fclose(file);
    struct error error;
    assert_null(pager_open("store", &error));
    assert_contains(error.text, "truncated");
    assert_open_refused("truncated");
}

int main(void)
{
    guard_enter("store");
    guard_leave();
    sigaction(SIGBUS, NULL, &guards_handler);

    const struct CMUnitTest tests[] = {
        TEST(test_a_store_has_one_owner_and_one_key),
        TEST(test_a_tampered_end_is_not_signed_again),
        TEST(test_a_truncated_store_is_refused),
        TEST(test_a_store_that_ends_in_unwritten_free_pages_opens),
        TEST(test_zeros_ahead_are_bounded_and_the_trail_grows_into_them),
        TEST(test_a_header_whose_size_overflows_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
