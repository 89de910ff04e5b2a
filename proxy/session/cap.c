#include "proxy/session/cap.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "policy/base/text.h"
#include "policy/command/change.h"
#include "proxy/impact/growth.h"
#include "proxy/resp/frame.h"
#include "proxy/session/guard.h"

/* ARGV has the command that measures the key, the length past which the trim takes too much, the
 * place of the trim's threshold among its words, and then those words. Each of these trims keeps
 * one element more for each step that its threshold takes away from zero. */
#define CAP_SCRIPT                                                                                 \
    "local words, at = {unpack(ARGV, 4)}, tonumber(ARGV[3])\n"                                     \
    "words[2] = KEYS[1]\n"                                                                         \
    "local length = redis.pcall(ARGV[1], KEYS[1])\n"                                               \
    "local reply, excess = length, 0\n"                                                            \
    "if type(length) == 'number' then\n"                                                           \
    " excess = length - tonumber(ARGV[2])\n"                                                       \
    " if excess > 0 then\n"                                                                        \
    "  local asked = tonumber(words[at])\n"                                                        \
    "  words[at] = string.format('%d', asked < 0 and asked - excess or asked + excess)\n"          \
    " end\n"                                                                                       \
    " reply = redis.pcall(unpack(words))\n"                                                        \
    "end\n"                                                                                        \
    "if type(reply) == 'table' and reply.err then\n" LUA_RETURN_ERROR "end\n"                      \
    "return {excess > 0 and 1 or 0, length, redis.call(ARGV[1], KEYS[1]), reply}"

enum {
    OWN_ARGUMENTS = 6 /* of the call, before the trim's words */
};

struct trim {
    const char *measure; /* the command that gives the key's length */
    int64_t kept;        /* how many of the elements that are there now may stay */
    size_t threshold;    /* the argument that says so */
};

/* What a capped command's call points into. */
struct cap {
    bool has_run;
    struct measured_trim measures;
    char longest[24], threshold[24];
    struct slice arguments[];
};

static bool read_stream_trim(struct trim *trim, const struct facts *command)
{
    struct change change;
    if (change_read(&change, command) || change.kind != CHANGE_TRIM || change.max_length < 0)
        return false;
    size_t at = 2;
    while (!slice_is(command->argv[at], "MAXLEN")) {
        struct slice option = command->argv[at];
        at += slice_is(option, "IDMP") ? 3 : slice_is(option, "IDMPAUTO") ? 2 : 1;
    }
    at += slice_is(command->argv[at + 1], "=") || slice_is(command->argv[at + 1], "~") ? 2 : 1;
    *trim = (struct trim){"XLEN", change.max_length - (change.new_entry != NEW_ENTRY_NONE), at};
    return true;
}

static bool read_trim(struct trim *trim, const struct facts *command)
{
    if (strcmp(command->name, "XTRIM") == 0 || strcmp(command->name, "XADD") == 0)
        return read_stream_trim(trim, command);

    bool is_list = strcmp(command->name, "LTRIM") == 0;
    int64_t start, stop;
    if ((!is_list && strcmp(command->name, "ZREMRANGEBYRANK") != 0) ||
        !slice_to_integer(command->argv[2], &start) || !slice_to_integer(command->argv[3], &stop) ||
        start == INT64_MIN || stop == INT64_MAX)
        return false;
    *trim = (struct trim){0};
    if (is_list && start == 0 && stop >= 0)
        *trim = (struct trim){"LLEN", stop + 1, 3};
    else if (is_list && start < 0 && stop == -1)
        *trim = (struct trim){"LLEN", -start, 2};
    else if (!is_list && start == 0 && stop < -1)
        *trim = (struct trim){"ZCARD", -(stop + 1), 3};
    else if (!is_list && start > 0 && stop == -1)
        *trim = (struct trim){"ZCARD", start, 2};
    return trim->measure != NULL;
}

bool cap_applies(const struct facts *command)
{
    struct trim trim;
    return command->argc <= MAX_LUA_ARGUMENTS && read_trim(&trim, command);
}

/* In a transaction the script says whether it needs memory, for the reason that guard.c gives. */
static const char *script_for(const struct request *request, const struct facts *facts)
{
    if (!request->batch || !binding_is_at_least(&request->pipeline->binding, "7.0"))
        return CAP_SCRIPT;
    return strcmp(facts->name, "XADD") == 0 ? "#!lua\n" CAP_SCRIPT
                                            : "#!lua flags=allow-oom\n" CAP_SCRIPT;
}

/* INT64_MAX if nothing sets a bound. */
static int64_t most_to_remove(const struct session *session, const struct command *command)
{
    struct slice approved = claims_approved_cost(&command->claims);
    int64_t most = approved.data ? growth_read_count(approved, "removed") : INT64_MAX;
    const struct restraint *restraint = &session->restraint;
    return restraint->caps_trims && restraint->most_removed < most ? restraint->most_removed : most;
}

void cap_wrap(struct request *request, struct command *command)
{
    const struct facts *facts = &command->facts;
    int64_t most = most_to_remove(request->session, command);
    struct trim trim;
    if (most == INT64_MAX || facts->argc > MAX_LUA_ARGUMENTS || !read_trim(&trim, facts))
        return;

    int64_t longest;
    if (__builtin_add_overflow(trim.kept, most, &longest))
        longest = INT64_MAX;
    size_t count = OWN_ARGUMENTS + facts->argc;
    struct cap *cap = memory_new(1, sizeof *cap + count * sizeof(struct slice));
    snprintf(cap->longest, sizeof cap->longest, "%" PRId64, longest);
    snprintf(cap->threshold, sizeof cap->threshold, "%zu", trim.threshold + 1);
    const struct slice own[OWN_ARGUMENTS] = {slice_of(script_for(request, facts)),
                                             SLICE("1"),
                                             facts->argv[1],
                                             slice_of(trim.measure),
                                             slice_of(cap->longest),
                                             slice_of(cap->threshold)};
    for (size_t i = 0; i < count; i++)
        cap->arguments[i] = i < OWN_ARGUMENTS ? own[i] : facts->argv[i - OWN_ARGUMENTS];
    cap->arguments[OWN_ARGUMENTS] = slice_of(facts->name);
    cap->arguments[OWN_ARGUMENTS + 1] = SLICE(""); /* the key is not sent twice */

    command->cap = cap;
    command_replace_call(command, "EVAL", cap->arguments, count);
}

struct slice cap_unwrap(struct command *command, struct slice reply)
{
    struct measured_trim *measures = &command->cap->measures;
    struct slice rest = reply;
    size_t count;
    command->cap->has_run = frame_take_list(&rest, &count) && count == 4 &&
                            frame_take_flag(&rest, &measures->capped) &&
                            frame_take_integer(&rest, &measures->length_before) &&
                            frame_take_integer(&rest, &measures->length_after) &&
                            measures->length_before >= 0 && measures->length_after >= 0;
    return command->cap->has_run ? rest : reply;
}

const struct measured_trim *cap_measures(const struct command *command)
{
    return command->cap && command->cap->has_run ? &command->cap->measures : NULL;
}

bool cap_refused(const struct command *command, struct slice reply, struct verdict *verdict)
{
    struct slice text = frame_error_text(reply);
    if (!slice_starts_with(text, SLICE("NOPERM ")) &&
        !slice_starts_with(text, SLICE("ERR unknown command")))
        return false;
    *verdict = (struct verdict){0};
    verdict_refuse(
        verdict, "ERR", "cannot be capped",
        "a script must stop this %s at the count that was shown, and Redis refused it (%s). "
        "Nothing ran: have +eval granted to the Redis account, and repeat the command",
        command->facts.name, text_excerpt(text).text);
    return true;
}
