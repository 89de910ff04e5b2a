#include "proxy/session/estimate.h"

#include <stdlib.h>

#include "policy/command/change.h"
#include "proxy/resp/encode.h"
#include "proxy/resp/frame.h"
#include "proxy/resp/to_json.h"
#include "proxy/session/session.h"

enum {
    MAX_WORDS_BYTES = 1024 * KIB,
    MAX_IDLE_WORD = 64, /* bytes; no option, id or number is longer */
};

struct estimate {
    struct command *question; /* the GATE PREVIEW */
    struct subrequest subrequest;
    struct lasting_reason reason;
    struct buffer json;
};

/* The value that XADD, SET and their like write has no bearing on what they destroy. */
static bool ignores_values(const struct facts *command)
{
    struct change change;
    return command->kind == KIND_PLAIN && command->target_count == 1 &&
           !change_read(&change, command) &&
           (change.kind == CHANGE_REMOVE_KEYS || change.new_entry != NEW_ENTRY_NONE);
}

void estimate_write_words(struct buffer *words, const struct facts *command)
{
    bool shortens = ignores_values(command);
    for (size_t i = 0; i < command->argc; i++) {
        struct slice word = command->argv[i];
        if (shortens && word.length > MAX_IDLE_WORD && word.data != command->targets[0].name.data)
            word = SLICE("-");
        if (buffer_length(words) + word.length > MAX_WORDS_BYTES) {
            buffer_free(words);
            return;
        }
        encode_bulk(words, word);
    }
}

/* Returns NULL if the words have no preview with these rights. */
static struct command *new_question(const struct session *session, struct slice words, int database,
                                    enum preview_rights rights)
{
    struct slice_list argv = {0};
    slice_list_add(&argv, SLICE("GATE"));
    slice_list_add(&argv, SLICE("PREVIEW"));
    for (struct slice word; words.length > 0 && frame_take_text(&words, &word);)
        slice_list_add(&argv, word);
    struct command *question = command_of_words(slice_list_items(&argv), argv.count);
    slice_list_free(&argv);

    /* It is decided again when it runs. This keeps a needless refusal out of the trail. */
    struct actor actor = session_actor(session, database);
    struct verdict verdict = {.ruling = RULING_ALLOWED};
    if (rights == PREVIEW_AS_USER)
        decide(&verdict, &actor, &question->facts, &(struct circumstances){0});
    if (!question->facts.problem && verdict.ruling == RULING_ALLOWED)
        return question;
    command_free(question);
    return NULL;
}

bool estimate_is_possible(const struct request *request, struct slice words, int database,
                          enum preview_rights rights)
{
    struct command *question = new_question(request->session, words, database, rights);
    bool is_possible = question != NULL;
    command_free(question);
    return is_possible;
}

static void ask(struct estimate *estimate, struct request *request)
{
    const struct facts *question = &estimate->question->facts;
    subrequest_put(request->pipeline, &estimate->subrequest, question->argv, question->argc);
}

struct estimate *estimate_start(struct request *request, struct slice words, int database,
                                enum preview_rights rights, const struct command *lender)
{
    struct command *question = new_question(request->session, words, database, rights);
    if (!question)
        return NULL;
    struct estimate *estimate = memory_new(1, sizeof *estimate);
    estimate->question = question;
    estimate->subrequest =
        (struct subrequest){.quiet = true,
                            .rights = rights,
                            .apart = true,
                            .database = database,
                            .node_port = binding_node_port(&request->pipeline->binding)};
    if (lender) {
        estimate->reason = command_lasting_reason(lender);
        estimate->subrequest.reason = &estimate->reason;
    }
    ask(estimate, request);
    return estimate;
}

bool estimate_await(struct estimate *estimate, struct request *request)
{
    struct subrequest *subrequest = &estimate->subrequest;
    if (subrequest_is_done(subrequest) && subrequest_follow(subrequest, request->pipeline))
        ask(estimate, request);
    if (!subrequest_is_done(subrequest)) {
        request_wait(request, WAIT_SUBREQUEST);
        return false;
    }
    struct slice answer = buffer_slice(&subrequest->answers);
    if (buffer_length(&estimate->json) == 0 && slice_starts_with(answer, SLICE("%")))
        resp_to_json(&estimate->json, &answer, request->session->connection);
    return true;
}

struct slice estimate_json(const struct estimate *estimate)
{
    return buffer_length(&estimate->json) > 0 ? buffer_slice(&estimate->json) : SLICE_ABSENT;
}

struct slice estimate_error(const struct estimate *estimate)
{
    struct slice text = frame_error_text(buffer_slice(&estimate->subrequest.answers));
    return text.data ? text : SLICE("no answer came");
}

int64_t estimate_taken_ms(const struct estimate *estimate)
{
    return estimate->subrequest.answered_ms;
}

void estimate_list_names(const struct estimate *estimate, struct slice_list *list)
{
    struct slice names = frame_member(buffer_slice(&estimate->subrequest.answers), "names");
    size_t count;
    if (!frame_take_list(&names, &count))
        return;
    for (struct slice name; frame_take_text(&names, &name);)
        slice_list_add(list, name);
}

void estimate_free(struct estimate *estimate)
{
    if (!estimate)
        return;
    subrequest_free(&estimate->subrequest);
    command_free(estimate->question);
    slice_free(estimate->reason.text);
    buffer_free(&estimate->json);
    free(estimate);
}
