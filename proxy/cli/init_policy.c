#include <openssl/crypto.h>
#include <openssl/rand.h>

#include "policy/base/text.h"
#include "proxy/auth/password.h"
#include "proxy/cli/init_files.h"
#include "proxy/cli/usual_masks.h"

static const char BEFORE_CONNECTION[] =
    "# The respgate policy. Paths start at this file's folder.\n"
    "# After an edit, run: respgate check -c respgate.yaml\n"
    "version: 1\n"
    "\n"
    "tls:\n"
    "  cert: certs/server.crt\n"
    "  key: certs/server.key\n"
    "  client_ca: certs/ca.crt  # clients may log in with a certificate from this CA\n"
    "\n"
    "audit:\n"
    "  path: audit              # the trail's folder; the first start makes it\n"
    "  signing_key: audit.key   # signs the trail; give auditors audit.pub\n"
    "\n"
    "masking:\n"
    "  hash_key: mask.key       # keys the pseudonyms of secret names and `method: hash`\n"
    "\n"
    "# An environment's mode applies to every user:\n"
    "#   open       only destructive commands, such as XTRIM, need a reason\n"
    "#   guarded    every write needs one: REASON \"why\" SET key value\n"
    "#   read-only  every write is refused\n"
    "environments:\n"
    "  production:\n"
    "    mode: guarded\n"
    "    protect: all         # a person's DEL, SET, LTRIM or pop of any key is destructive\n"
    "    unmask: with-reason  # a person sees past a mask only by REASON \"why\" GET key\n"
    "    # reason_pattern: 'INC-\\d+'  # what a person's reason must contain\n"
    "    # approvals: 1  # what destroys also needs a second user, whose role allows `approve`\n"
    "\n"
    "# A connection is one Redis behind one port. Let nothing but the proxy reach that Redis.\n"
    "# If Redis has a password, or a private CA, use the long form:\n"
    "#   upstream: {url: \"rediss://HOST:6379\", password_file: redis.password, ca: redis-ca.crt}\n"
    "connections:\n"
    "  main:\n"
    "    environment: production\n";

static const char SECRET_NAMES[] =
    "    # Names that hold a session, a token or an email address stay out of listings and the "
    "trail.\n"
    "    # The last pattern is for Laravel's sessions, which only their length gives away.\n"
    "    secret_names: [\"session:*\", \"sess:*\", \"PHPREDIS_SESSION:*\", \"*[:._]session*\", "
    "\"*:sess:*\",\n"
    "                   \"*reset[:._]*\", \"*token[:._]*\", \"*@*.*\",\n"
    "                   \"*[-_]database[-_]*????????????????????????????????????????\"]\n";

static const char ABOUT_CONSOLE[] =
    "\n"
    "# The web console, over HTTPS with tls.cert. People log in as the users below.\n";

static const char BEFORE_USERS[] =
    "\n"
    "# Nothing is allowed until it is granted, and a deny wins over every allow.\n"
    "#   view                    key names, types, lengths and TTLs\n"
    "#   messages.read           contents, with the masks applied\n"
    "#   messages.read.unmasked  contents as stored; such reads are recorded\n"
    "#   write                   changes\n"
    "#   destroy                 removing stream entries, consumer groups and protected data\n"
    "#   audit                   searching the trail: who did what to which key, and why\n"
    "# Narrow a grant with keys, environments, connections, databases, commands or until.\n"
    "roles:\n"
    "  reader:\n"
    "    grants:\n"
    "      - allow: [view, messages.read]\n"
    "      # - deny: [messages.read]\n"
    "      #   keys: [\"payroll:*\"]\n"
    "  operator:\n"
    "    grants:\n"
    "      - allow: [view, messages.read, messages.read.unmasked, write, destroy]\n"
    "    budgets:\n"
    "      - {of: unmasked, max: 200, per: 1h}  # for each user, so that a scrape stops early\n"
    "  application:\n"
    "    grants:\n"
    "      - allow: [view, messages.read, messages.read.unmasked, write, destroy]\n"
    "        standing_reason: routine work  # a program cannot stop to give a reason\n"
    "  auditor:\n"
    "    grants:\n"
    "      - allow: [audit]\n"
    "\n"
    "# `respgate passwd` hashes a new password. `respgate cert issue NAME --dir .` makes a\n"
    "# certificate that logs in the user with `certificate: NAME`.\n"
    "users:\n";

#define EVERYWHERE "    keys: [\"*\"]\n    channels: [\"*\"]\n"

/* Rules that meet on a value redact it, unless they mask it in the same way. */
#define LAST_FOUR "    method: partial\n    keep_last: 4\n"

static const char AFTER_USERS[] =
    "\n"
    "# `respgate discover` proposes rules for your own data. The method is redact (the default),\n"
    "# partial or hash. `decode` looks inside pickle, MessagePack, gzip, base64 and the like.\n"
    "masks:\n"
    /* clang-format off */
    "  - name: card\n" EVERYWHERE
    "    fields: [" CARD_FIELDS "]\n" LAST_FOUR DECODE
    "  - name: card-in-text\n" EVERYWHERE
    "    detect: [card]\n" LAST_FOUR DECODE
    "  - name: by-name  # also hides what has no name, such as a plain string, or cannot be read\n"
    EVERYWHERE FIELDS_BUT_CARD "]\n" DECODE
    "  - name: by-content\n" EVERYWHERE
    "    detect: [" DETECTORS_BUT_CARD "]\n" DECODE
    "\n"
    "  # Jobs' positional arguments have no names. Remove the rules for what you do not use.\n"
    "  - name: celery\n"
    "    keys: [\"*\"]\n"
    "    except_fields: [\"*\"]  # a queue is a list, and can have any name\n"
    CELERY_ARGUMENTS DECODE
    "  - name: celery-running\n"
    "    keys: [unacked]\n"
    "  - name: rq\n" RQ_ARGUMENTS DECODE
    "\n"
    /* clang-format on */
    "# `respgate check` fails if a decision differs from what a test expects: allowed, refused,\n"
    "# needs-reason or needs-approval. `respgate explain` says why.\n"
    "tests:\n"
    "  - {user: support, connection: main, command: XRANGE orders:eu - +, expect: allowed}\n"
    "  - {user: support, connection: main, command: XTRIM orders:eu MAXLEN 10, expect: refused}\n"
    "  - {user: oncall, connection: main, command: XTRIM orders:eu MAXLEN 10, expect: "
    "needs-reason}\n"
    "  - {user: app, connection: main, command: XTRIM orders:eu MAXLEN 10, expect: allowed}\n"
    "  - {user: auditor, connection: main, command: GATE AUDIT, expect: allowed}\n";

static const struct {
    const char *name, *summary, *settings;
} USERS[STARTER_COUNT] = {
    {"support", "reads, with masks", "    roles: [reader]\n"},
    {"oncall", "unmasks, writes and trims, with a reason", "    roles: [operator]\n"},
    {"app", "a service: the same, under a standing reason",
     "    roles: [application]\n"
     "    service: true\n"},
    {"auditor", "searches the trail, and reads no data", "    roles: [auditor]\n"},
};

static bool invent_password(struct starter *starter, struct error *error)
{
    unsigned char random[(sizeof starter->password - 1) / 2];
    bool invented = RAND_priv_bytes(random, sizeof random) == 1 &&
                    OPENSSL_buf2hexstr_ex(starter->password, sizeof starter->password, NULL, random,
                                          sizeof random, '\0') == 1;
    OPENSSL_cleanse(random, sizeof random);
    return invented || error_set(error, "no random bytes for a password; check OpenSSL's set-up");
}

/* A JSON string is a YAML string too, so no value can break out of its place. */
static void append_setting(struct buffer *text, const char *name, const char *value)
{
    buffer_format(text, "%s: ", name);
    text_append_json(text, slice_of(value));
    buffer_append_byte(text, '\n');
}

bool init_policy_compose(struct buffer *text, const struct init_addresses *addresses,
                         struct starter starters[STARTER_COUNT], struct error *error)
{
    buffer_append_text(text, BEFORE_CONNECTION);
    append_setting(text, "    listen", addresses->listen);
    append_setting(text, "    upstream", addresses->upstream);
    buffer_append_text(text, SECRET_NAMES);
    buffer_append_text(text, ABOUT_CONSOLE);
    if (addresses->console) {
        buffer_append_text(text, "console:\n");
        append_setting(text, "  listen", addresses->console);
    } else {
        buffer_append_text(text, "# console:\n#   listen: \"127.0.0.1:8443\"\n");
    }
    buffer_append_text(text, BEFORE_USERS);
    for (size_t i = 0; i < STARTER_COUNT; i++) {
        struct starter *starter = &starters[i];
        *starter = (struct starter){.name = USERS[i].name, .summary = USERS[i].summary};
        buffer_format(text, "  %s:\n    password: \"", starter->name);
        if (!invent_password(starter, error) ||
            !password_hash(slice_of(starter->password), text, error))
            return false;
        buffer_format(text, "\"\n    certificate: %s\n%s", starter->name, USERS[i].settings);
    }
    buffer_append_text(text, AFTER_USERS);
    return true;
}
