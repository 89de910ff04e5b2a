#include "proxy/notify/notice.h"

#include <inttypes.h>

#include <curl/curl.h>
#include <jansson.h>

#include "policy/base/duration.h"
#include "policy/base/text.h"

enum {
    LONGEST_NAME = 128,
    LONGEST_LIST = 200, /* no further item is begun past this */
    LONGEST_REASON = 400,
};

static bool has(const struct entry *entry, enum member member)
{
    return entry->values[member].data != NULL;
}

static bool is(const struct entry *entry, enum member member, const char *word)
{
    return entry_is(entry->values[member], word);
}

static json_t *load_object(struct slice json)
{
    return json.data ? json_loadb(json.data, json.length, 0, NULL) : NULL;
}

/* An effect keeps some counts by consumer group. */
static json_int_t count_of(const json_t *counts, const char *name)
{
    json_int_t total = json_integer_value(json_object_get(counts, name));
    const json_t *groups = json_object_get(counts, "groups");
    for (size_t i = 0; i < json_array_size(groups); i++)
        total += json_integer_value(json_object_get(json_array_get(groups, i), name));
    return total;
}

static json_int_t count_in_effect(const struct entry *entry, const char *name)
{
    json_t *effect = load_object(entry->values[MEMBER_EFFECT]);
    json_int_t count = count_of(effect, name);
    json_decref(effect);
    return count;
}

/* ---- Which records count. */

/* The outcome of a person's command, and not its intent or its refusal. */
static bool is_act_of_person(const struct entry *entry)
{
    return (!entry_flag(entry, MEMBER_SERVICE) || entry_flag(entry, MEMBER_SUPERVISED)) &&
           (is(entry, MEMBER_EVENT, "read") || is(entry, MEMBER_EVENT, "write") ||
            is(entry, MEMBER_EVENT, "admin"));
}

static bool is_approval(const struct entry *entry)
{
    return is(entry, MEMBER_EVENT, "approval");
}

/* A freeze with no user was made on another proxy of the fleet, which tells of it. */
static bool is_freeze(const struct entry *entry)
{
    return is(entry, MEMBER_EVENT, "freeze") && has(entry, MEMBER_USER);
}

static bool is_budget(const struct entry *entry)
{
    return is(entry, MEMBER_EVENT, "refusal") && is(entry, MEMBER_CAUSE, "NOBUDGET");
}

/* A load that changed nothing has only empty lists. */
static bool is_policy(const struct entry *entry)
{
    struct slice effect = entry->values[MEMBER_EFFECT];
    return is(entry, MEMBER_EVENT, "policy") &&
           (!effect.data || memmem(effect.data, effect.length, "[\"", 2));
}

/* A GATE DELETE is told once, by its own record, which has the sum of its batches. One that was
 * stopped has an error for its outcome, and may have removed keys all the same. */
static bool is_destructive(const struct entry *entry)
{
    if (!is_act_of_person(entry) || !entry_flag(entry, MEMBER_DESTRUCTIVE))
        return false;
    bool has_failed = is(entry, MEMBER_OUTCOME, "error");
    if (!is(entry, MEMBER_COMMAND, "GATE DELETE"))
        return !has_failed;
    return !has(entry, MEMBER_KEYS) && (!has_failed || count_in_effect(entry, "keys") > 0);
}

static bool is_unmasked(const struct entry *entry)
{
    return is_act_of_person(entry) && has(entry, MEMBER_UNMASKED);
}

/* ---- The parts of a sentence. */

static void append_clipped(struct buffer *out, struct slice text, size_t longest)
{
    size_t end = buffer_length(out) + longest;
    while (text.length > 0 && buffer_length(out) < end) {
        size_t length = text_character_length(text);
        length += length == 0;
        text_append_printable(out, slice_first(text, length));
        text = slice_after(text, length);
    }
    buffer_append_text(out, text.length > 0 ? "..." : "");
}

/* Appends nothing, not even `before`, for a value that is absent. */
static void append_value(struct buffer *out, const char *before, struct slice value, size_t longest)
{
    if (!value.data)
        return;
    struct buffer scratch = {0};
    buffer_append_text(out, before);
    append_clipped(out, entry_text(value, &scratch), longest);
    buffer_free(&scratch);
}

static void append_member(struct buffer *out, const char *before, const struct entry *entry,
                          enum member member)
{
    append_value(out, before, entry->values[member], LONGEST_NAME);
}

static void append_items(struct buffer *out, const char *before, struct slice list,
                         const char *between)
{
    size_t end = buffer_length(out) + LONGEST_LIST;
    for (struct slice item; entry_take_item(&list, &item); before = between) {
        if (buffer_length(out) >= end) {
            buffer_append_text(out, " and more");
            return;
        }
        append_value(out, before, item, LONGEST_NAME);
    }
}

static void append_command(struct buffer *out, const char *before, const struct entry *entry)
{
    append_member(out, before, entry, MEMBER_COMMAND);
    append_items(out, " ", entry->values[has(entry, MEMBER_KEYS) ? MEMBER_KEYS : MEMBER_CHANNELS],
                 " ");
    append_items(out, " ", entry->values[MEMBER_ARGS], " ");
}

/* For a command that changes data. A read's `fields` would also have those that it did not name. */
static void append_change(struct buffer *out, const char *before, const struct entry *entry)
{
    append_command(out, before, entry);
    append_items(out, " (fields: ", entry->values[MEMBER_FIELDS], ", ");
    buffer_append_text(out, has(entry, MEMBER_FIELDS) ? ")" : "");
}

/* A request for a role records its name, and its time in seconds. */
static void append_role(struct buffer *out, struct slice args)
{
    struct slice item;
    int64_t seconds;
    if (entry_take_item(&args, &item))
        append_value(out, "the role ", item, LONGEST_NAME);
    if (entry_take_item(&args, &item) &&
        duration_parse(slice_first(slice_after(item, 1), item.length - 2), &seconds))
        buffer_format(out, " for %s", budget_describe_time(seconds).text);
}

static void append_place(struct buffer *out, const struct entry *entry)
{
    append_member(out, " on ", entry, MEMBER_CONNECTION);
    if (!slice_equal(entry->values[MEMBER_DB], SLICE("0")))
        append_member(out, ", database ", entry, MEMBER_DB);
}

static void append_cost(struct buffer *out, const char *verb, struct slice json)
{
    static const struct {
        const char *name, *words;
    } details[] = {
        {"keys", "keys"},
        {"length_after", "left"},
        {"pending_lost", "pending entries lost"},
        {"pending_untracked", "pending entries lost"},
        {"undelivered_lost", "undelivered entries lost"},
    };
    json_t *counts = load_object(json);
    const char *before = " Cost: ";
    if (json_is_integer(json_object_get(counts, "removed"))) {
        buffer_format(out, "%s%s%lld %s", before,
                      json_is_false(json_object_get(counts, "exact")) ? "about " : "",
                      count_of(counts, "removed"), verb);
        before = ", ";
    }
    for (size_t i = 0; i < COUNT_OF(details); i++) {
        json_int_t count = count_of(counts, details[i].name);
        if (count > 0) {
            buffer_format(out, "%s%s: %lld", before, details[i].words, count);
            before = ", ";
        }
    }
    buffer_append_text(out, before[0] == ',' ? "." : "");
    json_decref(counts);
}

/* ---- The sentence of each kind, between its time and its reason. */

static void describe_approval(struct buffer *out, const struct entry *entry)
{
    bool by_requester = slice_equal(entry->values[MEMBER_USER], entry->values[MEMBER_REQUESTER]);
    bool is_role = is(entry, MEMBER_COMMAND, "GATE REQUEST");
    /* A record with no client tells what the proxy itself did to the request. */
    if (!has(entry, MEMBER_CLIENT) || !has(entry, MEMBER_STATE)) {
        append_member(out, "The request of ", entry, MEMBER_USER);
        buffer_append_text(out, " has changed: ");
    } else if (is(entry, MEMBER_STATE, "pending")) {
        append_member(out, "", entry, MEMBER_USER);
        buffer_append_text(out, " asks for approval of ");
    } else if (is(entry, MEMBER_STATE, "approved") && !has(entry, MEMBER_APPROVER)) {
        append_member(out, "", entry, MEMBER_USER);
        buffer_append_text(out, " needed no approval for ");
    } else {
        append_member(out, "", entry, MEMBER_USER);
        append_member(out, " ", entry, MEMBER_STATE);
        if (!by_requester)
            append_member(out, " the request of ", entry, MEMBER_REQUESTER);
        buffer_append_text(out, by_requester ? " their request for " : " for ");
    }
    if (is_role)
        append_role(out, entry->values[MEMBER_ARGS]);
    else
        append_change(out, "", entry);
    append_place(out, entry);
    bool is_plain = has(entry, MEMBER_CLIENT) && has(entry, MEMBER_REQUEST);
    append_member(out, " (", entry, is_plain ? MEMBER_REQUEST : MEMBER_NOTE);
    buffer_append_text(out, ").");
    append_cost(out, "to be removed", entry->values[MEMBER_COST]);
}

static void describe_freeze(struct buffer *out, const struct entry *entry)
{
    append_member(out, "", entry, MEMBER_USER);
    if (is(entry, MEMBER_COMMAND, "GATE THAW")) {
        append_member(out, " thawed ", entry, MEMBER_CONNECTION);
    } else if (is(entry, MEMBER_COMMAND, "GATE FREEZE")) {
        append_member(out, has(entry, MEMBER_ARGS) ? " froze the services on " : " froze ", entry,
                      MEMBER_CONNECTION);
    } else {
        append_command(out, " ran ", entry);
        append_place(out, entry);
    }
    buffer_append_byte(out, '.');
}

static void describe_budget(struct buffer *out, const struct entry *entry)
{
    append_member(out, "", entry, MEMBER_USER);
    buffer_append_text(out, " was stopped by a budget");
    append_place(out, entry);
    append_command(out, ", at ", entry);
    append_member(out, ": ", entry, MEMBER_NOTE);
    buffer_append_byte(out, '.');
    if (entry_event_count(entry) > 1)
        buffer_format(out, " That happened %" PRIu64 " times.", entry_event_count(entry));
}

static void describe_policy(struct buffer *out, const struct entry *entry)
{
    static const struct {
        const char *name, *heading;
    } lists[] = {{"added", " Added: "},
                 {"removed", " Removed: "},
                 {"changed", " Changed: "},
                 {"widened", " May widen access: "}};
    json_t *effect = load_object(entry->values[MEMBER_EFFECT]);
    bool is_first = json_is_true(json_object_get(effect, "first"));
    if (!effect)
        append_member(out, "The policy: ", entry, MEMBER_NOTE);
    else
        buffer_append_text(out, is_first ? "The trail's first policy is in force"
                                         : "The policy has changed");
    buffer_append_byte(out, '.');
    for (size_t i = 0; i < COUNT_OF(lists) && !is_first; i++) {
        const json_t *names = json_object_get(effect, lists[i].name);
        if (json_array_size(names) == 0)
            continue;
        char *list = memory_check(json_dumps(names, JSON_COMPACT));
        append_items(out, lists[i].heading, slice_of(list), ", ");
        buffer_append_byte(out, '.');
        free(list);
    }
    json_decref(effect);
}

static void describe_destructive(struct buffer *out, const struct entry *entry)
{
    append_member(out, "", entry, MEMBER_USER);
    append_change(out, is(entry, MEMBER_OUTCOME, "unknown") ? " may have run " : " ran ", entry);
    append_place(out, entry);
    append_member(out, ", approved by ", entry, MEMBER_APPROVER);
    buffer_append_byte(out, '.');
    append_cost(out, "removed", entry->values[MEMBER_EFFECT]);
}

static void describe_unmasked(struct buffer *out, const struct entry *entry)
{
    bool is_one = slice_equal(entry->values[MEMBER_LIFTED], SLICE("1"));
    append_member(out, "", entry, MEMBER_USER);
    if (entry_flag(entry, MEMBER_POSSIBLE) || !has(entry, MEMBER_LIFTED)) {
        buffer_append_text(out, " may have read values");
    } else {
        append_member(out, " read ", entry, MEMBER_LIFTED);
        buffer_append_text(out, is_one ? " value" : " values");
    }
    append_items(out, " unmasked (", entry->values[MEMBER_UNMASKED], ", ");
    append_command(out, ") with ", entry);
    append_place(out, entry);
    buffer_append_byte(out, '.');
}

static const struct {
    const char *mark; /* in the line of each such record, so that most need no parsing */
    bool (*counts)(const struct entry *entry);
    void (*describe)(struct buffer *out, const struct entry *entry);
} KINDS[NOTICE_KINDS] = {
    [NOTICE_APPROVAL] = {"\"event\":\"approval\"", is_approval, describe_approval},
    [NOTICE_FREEZE] = {"\"event\":\"freeze\"", is_freeze, describe_freeze},
    [NOTICE_BUDGET] = {"\"cause\":\"NOBUDGET\"", is_budget, describe_budget},
    [NOTICE_POLICY] = {"\"event\":\"policy\"", is_policy, describe_policy},
    [NOTICE_DESTRUCTIVE] = {"\"destructive\":true", is_destructive, describe_destructive},
    [NOTICE_UNMASKED] = {"\"unmasked\":[", is_unmasked, describe_unmasked},
};

bool notice_find(struct slice line, unsigned events, struct notice *notice)
{
    for (notice->kind = 0; notice->kind < NOTICE_KINDS; notice->kind++) {
        const char *mark = KINDS[notice->kind].mark;
        if ((events >> notice->kind & 1) && memmem(line.data, line.length, mark, strlen(mark)) &&
            entry_parse(line, &notice->entry) && KINDS[notice->kind].counts(&notice->entry))
            return true;
    }
    return false;
}

/* The reason comes last, so that nothing in it can pass for the proxy's own words. */
void notice_append_sentence(struct buffer *out, const struct notice *notice)
{
    const struct entry *entry = &notice->entry;
    struct slice time = entry->values[MEMBER_TIME]; /* "2031-03-04T05:06:07.089Z" */
    text_append_printable(out, slice_first(slice_after(time, 1), strlen("2031-03-04")));
    buffer_append_byte(out, ' ');
    text_append_printable(out, slice_first(slice_after(time, 12), strlen("05:06:07")));
    buffer_append_text(out, " UTC");
    append_member(out, ", proxy ", entry, MEMBER_PROXY);
    buffer_append_text(out, ": ");
    KINDS[notice->kind].describe(out, entry);
    append_value(out, " Reason: ", entry->values[MEMBER_REASON], LONGEST_REASON);
}

static void append_encoded(struct buffer *out, const char *before, struct slice value)
{
    struct buffer scratch = {0}, bytes = {0};
    struct slice name = slice_first(entry_bytes(value, &scratch, &bytes), LONGEST_NAME);
    char *encoded = name.length ? curl_easy_escape(NULL, name.data, (int)name.length) : NULL;
    if (encoded)
        buffer_format(out, "%s%s", before, encoded);
    curl_free(encoded);
    buffer_free(&scratch);
    buffer_free(&bytes);
}

void notice_append_link(struct buffer *out, const struct notice *notice, const char *url)
{
    const struct slice *values = notice->entry.values;
    buffer_format(out, "%s/", url);
    if (!values[MEMBER_CONNECTION].data)
        return;
    append_encoded(out, "#/", values[MEMBER_CONNECTION]);
    append_encoded(out, "/", values[MEMBER_DB].data ? values[MEMBER_DB] : SLICE("0"));
    buffer_append_text(out, notice->kind == NOTICE_APPROVAL ? "/approvals" : "/audit");
    if (notice->kind != NOTICE_APPROVAL)
        append_encoded(out, "?user=", values[MEMBER_USER]);
}

uint64_t notice_amount(const struct notice *notice)
{
    int64_t amount = 0;
    if (notice->kind == NOTICE_DESTRUCTIVE)
        amount = count_in_effect(&notice->entry, "removed");
    else if (!slice_to_integer(notice->entry.values[MEMBER_LIFTED], &amount))
        return 0;
    return amount > 0 ? (uint64_t)amount : 0;
}
