/* The session's half of GATE DELETE.
 *
 * The command goes through the table of stages as any other destructive command does. Where another
 * would be sent, its handler starts. The handler finds keys, and hands them over in batches. A
 * batch is a subrequest: the same command, with those keys as its targets, under the same reason
 * and approval. So it is decided, has its intent on disk, and is decided again as it is sent. */
#ifndef PROXY_SESSION_DELETION_H
#define PROXY_SESSION_DELETION_H

#include "proxy/impact/tally.h"
#include "proxy/session/handler.h"

struct deletion_counts {
    int64_t removed;
    int64_t skipped; /* keys that matched and that the user may see, but that it did not remove */
};

/* ---- For the handler. */

/* Whether the command is still allowed, and its client and its link are still there. If not, the
 * request has been answered. */
MUST_USE bool deletion_may_go_on(struct invocation *call);

/* Adds to `keys` those of `names` that the command may remove. */
void deletion_sift(const struct invocation *call, const struct slice_list *names,
                   struct slice_list *keys);

/* Whether LIMIT, and the cost that was approved, allow so many keys. If not, the request has been
 * refused. */
MUST_USE bool deletion_check_count(struct invocation *call, int64_t count);

/* Whether an approver was shown the keys' types, and TYPE does not fix them. The second function
 * then checks some of the keys that were counted, and refuses the request if it returns false. */
bool deletion_binds_types(const struct invocation *call);
MUST_USE bool deletion_check_types(struct invocation *call, const struct tally *tally);

/* Puts a batch of as many of `keys` as LIMIT and the approval leave room for. The rest count as
 * skipped, and so do `passed_over` more. Returns whether it put one, whose answer will be OK or an
 * error. */
MUST_USE bool deletion_send(struct invocation *call, struct subrequest *subrequest,
                            const struct slice_list *keys, size_t passed_over);

struct deletion_counts deletion_counts(const struct invocation *call);

/* Records the answer that the handler has written. */
void deletion_record(struct invocation *call);

/* Answers with this error line and with how far the command came, and records that. */
void deletion_stop(struct invocation *call, struct slice error);

/* ---- For the last stage. */

/* For the whole command, before its handler's first call. */
void deletion_start(struct request *request);

/* For a batch. The second is called when Redis has answered for every key. */
void deletion_send_batch(struct request *request);
void deletion_answer_batch(struct request *request);

#endif
