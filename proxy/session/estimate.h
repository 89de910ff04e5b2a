/* A GATE PREVIEW that the proxy runs for an approval. It has a link of its own, since the client
 * may be in a transaction, and it leaves no record. */
#ifndef PROXY_SESSION_ESTIMATE_H
#define PROXY_SESSION_ESTIMATE_H

#include "policy/base/buffer.h"
#include "policy/base/slice_list.h"
#include "policy/command/facts.h"
#include "proxy/session/subrequest.h"

struct command;
struct estimate;
struct request;

/* Appends the words to preview for `command`, as bulk strings, or nothing if they are too long. */
void estimate_write_words(struct buffer *words, const struct facts *command);

/* Whether those words have a preview, with these rights. */
bool estimate_is_possible(const struct request *request, struct slice words, int database,
                          enum preview_rights rights);

/* NULL if it is not possible. It runs with the reason of `lender`, unless that is NULL. */
struct estimate *estimate_start(struct request *request, struct slice words, int database,
                                enum preview_rights rights, const struct command *lender);

/* False while Redis is being asked. The request then waits, and its session will be woken. */
MUST_USE bool estimate_await(struct estimate *estimate, struct request *request);

/* Once it is done: the preview as JSON, with pseudonyms for secret names, or absent if it failed;
 * the text of that failure; and when the answer came. */
struct slice estimate_json(const struct estimate *estimate);
struct slice estimate_error(const struct estimate *estimate);
int64_t estimate_taken_ms(const struct estimate *estimate);

/* Once it is done: adds the true names of the keys in its sample to `list`, which borrows them. */
void estimate_list_names(const struct estimate *estimate, struct slice_list *list);

/* It need not be done. NULL is ignored. */
void estimate_free(struct estimate *estimate);

#endif
