/* respgate audit list, run in a child process against a store that this one is writing. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "proxy/cli/cli.h"
#include "tests/unit/audit_support.h"

struct run {
    pid_t child;
    FILE *output;
    int status;
    char text[8192];
};

struct fixture {
    char folder[64];
    struct audit_writer *writer;
};

static void append(struct audit_writer *writer, struct audit_record record, const char *key)
{
    struct slice name = slice_of(key);
    record.keys = (struct audit_list){&name, 1};
    await_durable(writer, audit_writer_append(writer, &record, AUDIT_URGENT, NULL));
}

static int write_store(void **state)
{
    static struct fixture fixture = {.folder = P_tmpdir "/respgate-list-XXXXXX"};
    assert_int_equal(chdir(mkdtemp(fixture.folder)), 0);
    write_key("key");

    struct error error;
    fixture.writer = audit_writer_open(
        &(struct audit_settings){
            .path = ".", .signing_key = "key", .proxy = "proxy1", .max_size = 128 * MIB},
        &error);
    assert_non_null(fixture.writer);
    struct audit_record record = {.event = EVENT_READ, .user = "support1", .command = "GET"};
    record.masked = (struct audit_list){&SLICE("card"), 1};
    append(fixture.writer, record, "orders:1");
    record.connection = "cache";
    record.service = true;
    record.masked = (struct audit_list){&SLICE("email"), 1};
    record.unmasked = (struct audit_list){&SLICE("card"), 1};
    append(fixture.writer, record, "orders:\xff");
    record = (struct audit_record){.event = EVENT_WRITE, .user = "oncall"};
    record.command = "XGROUP SETID";
    record.via = "console";
    record.approver = "corp/lead@example.com";
    record.destructive = true;
    record.touched = (struct audit_list){&SLICE("email"), 1};
    record.reason = SLICE("=SUM(1)\n\x1b[2J\"x");
    record.effect = SLICE("{\"user\":\"support1\"}");
    append(fixture.writer, record, "@jobs");
    *state = &fixture;
    return 0;
}

static int remove_store(void **state)
{
    struct fixture *fixture = *state;
    struct error error;
    return !audit_writer_close(fixture->writer, &error) || unlink("key") || unlink("data.mdb") ||
           unlink("lock.mdb") || rmdir(fixture->folder);
}

/* This program again, since LMDB cannot be used after a fork. */
static void start(struct run *run, const char *arguments)
{
    char line[256];
    char *argv[16];
    int ends[2];
    snprintf(line, sizeof line, "test audit %s", arguments);
    char *rest = line;
    for (size_t i = 0; (argv[i] = strsep(&rest, " ")); i++)
        continue;
    assert_int_equal(pipe(ends), 0);
    run->child = fork();
    if (run->child == 0) {
        dup2(ends[1], STDOUT_FILENO);
        dup2(ends[1], STDERR_FILENO);
        alarm(30);
        _exit(execv("/proc/self/exe", argv));
    }
    close(ends[1]);
    run->output = fdopen(ends[0], "r");
}

static void finish(struct run *run)
{
    run->text[fread(run->text, 1, sizeof run->text - 1, run->output)] = '\0';
    fclose(run->output);
    waitpid(run->child, &run->status, 0);
    assert_true(WIFEXITED(run->status));
    run->status = WEXITSTATUS(run->status);
}

static void assert_prints(const char *arguments, int status, const char *part)
{
    struct run run;
    start(&run, arguments);
    finish(&run);
    if (run.status != status || !strstr(run.text, part))
        fail_msg("%s: status %d, and\n%s", arguments, run.status, run.text);
}

static void test_filters_choose_records(void **state)
{
    const char *cases[][2] = {
        {"--since 1h", "1234"},
        {"--until 1h", ""},
        {"--since 2999-01-01", ""},
        {"--until 2999-01-01T00:00:00Z", "1234"},
        {"--user support1", "23"},
        {"--user support", ""},
        {"--connection cache", "3"},
        {"--event write", "4"},
        {"--key orders:?", "23"},
        {"--key *\xff", "3"},
        {"--command xgroup", "4"},
        {"--command xgroup|setid", "4"},
        {"--unmasked", "3"},
        {"--after 2 --limit 1", "3"},
        {"--after 4", ""},
        {"--people", "24"},
        {"--approver corp/lead@example.com", "4"},
        {"--approver lead@example.com", "4"},
        {"--approver other/lead@example.com", ""},
        {"--approver ad@example.com", ""},
        {"--approver lead", ""},
        {"--approver oncall", ""},
        {"--rule card", "23"},
        {"--rule email", "34"},
        {"--rule card --unmasked", "3"},
        {"--rule email --unmasked", ""},
        {"--reason sum(1)\n", "4"},
        {"--reason \"X", "4"},
        {"--reason jobs", ""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char arguments[128];
        char seqs[8] = "";
        struct run run;
        snprintf(arguments, sizeof arguments, "list --path . --format jsonl %s", cases[i][0]);
        start(&run, arguments);
        finish(&run);
        assert_int_equal(run.status, EXIT_YES);
        for (const char *at = run.text; (at = strstr(at, "{\"seq\":")); at++)
            seqs[strlen(seqs)] = at[strlen("{\"seq\":")];
        assert_string_equal(seqs, cases[i][1]);
    }
    assert_prints("list --path . --command xg", EXIT_NO, "'xg'");
    assert_prints("list --path . --rule cache", EXIT_NO, "'cache'");
}

static void test_what_users_wrote_stays_text(void **state)
{
    assert_prints("list --path .", EXIT_YES, "reason=\"=SUM(1)\\x0a\\x1b[2J\\x22x\"");
    assert_prints("list --path .", EXIT_YES, "GET orders:\\xff masked=email UNMASKED=card");
    assert_prints("list --path . --format csv", EXIT_YES,
                  ",\"'@jobs\",,,,,\"'=SUM(1)\\x0a\\x1b[2J\"\"x\",");
}

static void test_later_members_are_shown(void **state)
{
    assert_prints("list --path .", EXIT_YES, "service=true proxy=proxy1\n");
    assert_prints("list --path .", EXIT_YES, "@jobs destructive=true touched=email");
    assert_prints("list --path .", EXIT_YES, " via=console");
    assert_prints("list --path . --format csv", EXIT_YES, "\",\"proxy1\",true,,,,,,,,,,,,,,\n");
    assert_prints("list --path . --format csv", EXIT_YES,
                  "\"proxy1\",,,true,,\"email\",,\"console\",,,,,,,,\n");
}

static void test_bad_requests_are_explained(void **state)
{
    assert_prints("list --path nowhere", EXIT_NO, "there is none");
    assert_prints("list -c nowhere.yaml", EXIT_NO, "nowhere.yaml");
    assert_prints("list --path . --after 5", EXIT_NO, "the trail ends at 4");
    assert_prints("list", EXIT_USAGE, "-c FILE, --path DIR and --file EXPORT");
    assert_prints("list --path . --since yesterday", EXIT_USAGE, "--since cannot be 'yesterday'");
    assert_prints("list --path . --event reads", EXIT_USAGE, "--event cannot be 'reads'");
    assert_prints("list --path . --user a --user b", EXIT_USAGE, "only once");
    assert_prints("verify --path . --follow", EXIT_USAGE, "does not take --follow");
}

static void test_following_prints_records_as_they_come(void **state)
{
    struct fixture *fixture = *state;
    struct run run;
    start(&run, "list --path . --format jsonl --follow --event write --limit 2");
    assert_non_null(fgets(run.text, sizeof run.text, run.output));
    assert_non_null(strstr(run.text, "{\"seq\":4,"));

    /* Long enough to outgrow the follower's map. */
    static char key[4000];
    memset(key, 'k', sizeof key - 1);
    struct audit_record filler = {.event = EVENT_READ,
                                  .keys = {&(struct slice){key, sizeof key - 1}, 1}};
    for (int i = 0; i < 5000; i++)
        audit_writer_append(fixture->writer, &filler, 0, NULL);
    append(fixture->writer, (struct audit_record){.event = EVENT_WRITE}, "last");
    finish(&run);
    assert_int_equal(run.status, EXIT_YES);
    assert_ptr_equal(strstr(run.text, "{\"seq\":5005,"), run.text);
}

int main(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "audit") == 0)
        return cli_audit(argc - 1, argv + 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_filters_choose_records),
        cmocka_unit_test(test_what_users_wrote_stays_text),
        cmocka_unit_test(test_later_members_are_shown),
        cmocka_unit_test(test_bad_requests_are_explained),
        cmocka_unit_test(test_following_prints_records_as_they_come),
    };
    return cmocka_run_group_tests(tests, write_store, remove_store);
}
