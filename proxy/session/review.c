#include "proxy/session/review.h"

#include <stdlib.h>
#include <string.h>

#include "proxy/session/session.h"

enum {
    SESSIONS_PER_SLICE = 128,
    CLOCK_STEP_MS = 500, /* a wall clock that has moved by this much was set */
};

/* ---- When earlier decisions may no longer hold. */

static int64_t clock_offset_ms(const struct loop *loop)
{
    return (int64_t)loop->wall_time * 1000 + loop->into_second_ms - loop->now_ms;
}

/* From here on, every session is due for a review. */
static void begin_epoch(struct session_group *group)
{
    const struct policy *policy = group->config->policy;
    struct review_state *seen = &group->review;
    group->epoch++;
    seen->roles_seen = approvals_roles_version(group->services->approvals);
    seen->clock_offset_ms = clock_offset_ms(group->loop);
    seen->next_role_end_ms = 0;
    seen->since = seen->until = 0;
    for (size_t i = 0; i < policy->deadline_count && !seen->until; i++) {
        if (policy->deadlines[i] > group->loop->wall_time)
            seen->until = policy->deadlines[i];
        else
            seen->since = policy->deadlines[i];
    }
}

/* A clock that is set, either way, can move a grant across its end, and leaves the timers of
 * tokens wrong. */
static bool has_time_run_out(const struct review_state *seen, const struct loop *loop)
{
    return loop->wall_time < seen->since || (seen->until && loop->wall_time >= seen->until) ||
           (seen->next_role_end_ms && loop->now_ms >= seen->next_role_end_ms) ||
           llabs(clock_offset_ms(loop) - seen->clock_offset_ms) >= CLOCK_STEP_MS;
}

/* ---- Reviewing sessions. */

static bool same_upstream(const struct session *session, const struct connection *connection,
                          const struct user *user)
{
    return upstream_same_servers(&session->connection->upstream, &connection->upstream) &&
           account_same_user(session_account(session->connection, session->user),
                             session_account(connection, user));
}

static bool same_credential(const struct session *session, const struct user *user)
{
    if (session->login.sign_on)
        return true; /* or it would have made no user */
    if (session->login.by_certificate)
        return user->certificate && strcmp(session->user->certificate, user->certificate) == 0;
    return session->login.hash ? user_find_password(user, session->login.hash) != NULL
                               : user->nopass;
}

static const char *obstacle_to_moving(struct session *session, const struct config *config,
                                      const struct connection *connection, const struct user *user)
{
    if (!connection)
        return "its connection was removed";
    const char *obstacle =
        session->front_end->review ? session->front_end->review(session, config, connection) : NULL;
    if (obstacle)
        return obstacle;
    if (session->user && !user)
        return session->login.sign_on ? "its token is no longer believed, or gives no role"
                                      : "its user was removed";
    if (user && login_is_barred(session, user))
        return "its user is no longer a person";
    if (session->user && !same_credential(session, user))
        return "its credential changed";
    return same_upstream(session, connection, user) ? NULL : "its upstream changed";
}

/* Returns why the session cannot carry over, or NULL once it has. */
static const char *move_to(struct session *session, struct config *config)
{
    const struct policy *policy = config->policy;
    const struct connection *connection =
        policy_find_connection(policy, slice_of(session->connection->name));
    struct user *user = login_find_user(session, policy);
    const char *obstacle = obstacle_to_moving(session, config, connection, user);
    if (obstacle) {
        free(user);
        return obstacle;
    }

    session->connection = connection;
    binding_set_connection(&session->pipeline.binding, connection);
    struct pipeline *side;
    LIST_FOREACH (side, &session->side_pipelines, place)
        binding_set_connection(&side->binding, connection);
    free(session->user);
    session->user = user;
    if (user && session->login.hash)
        session->login.hash = user_find_password(user, session->login.hash);
    config_release(session->config);
    session->config = config_retain(config);
    return NULL;
}

static bool is_on_its_servers(const struct session *session)
{
    const struct pipeline *side;
    LIST_FOREACH (side, &session->side_pipelines, place) {
        if (!binding_is_on_its_server(&side->binding))
            return false;
    }
    return binding_is_on_its_server(&session->pipeline.binding);
}

RARE static void review(struct session *session)
{
    session->epoch = session->group->epoch;
    if (session->state == SESSION_CLOSED)
        return;
    struct config *config = session->group->config;
    const char *obstacle = session->config == config ? NULL : move_to(session, config);
    if (!obstacle)
        login_apply_requests(session);
    if (!obstacle && !session_may_keep_waiting(session))
        obstacle = "what it was blocked in, subscribed to or monitoring is no longer allowed";
    if (!obstacle && !is_on_its_servers(session))
        obstacle = "the server that it was on is no longer the one behind its port";
    if (obstacle)
        session_close(session, obstacle);
    else if (!session->user || session->user->expires || session->pipeline.unsent)
        session_wake(session); /* one of its deadlines, or a decision, may have changed */
}

static void each_session(struct session_group *group, void (*visit)(struct session *session))
{
    /* A session is freed only by its own task, so the list holds still. */
    struct session *session;
    LIST_FOREACH (session, &group->sessions, place)
        visit(session);
}

/* A pass is finished before the next begins, so that frequent changes starve no session. */
static void review_slice(struct task *task)
{
    struct session_group *group = OWNER_OF(task, struct session_group, review.task);
    struct review_state *pass = &group->review;
    if (!pass->next) {
        pass->next = LIST_FIRST(&group->sessions);
        pass->pass_epoch = group->epoch;
    }
    for (int i = 0; i < SESSIONS_PER_SLICE && pass->next; i++) {
        if (pass->next->epoch != group->epoch)
            review(pass->next);
        pass->next = LIST_NEXT(pass->next, place);
    }
    if (pass->next || pass->pass_epoch != group->epoch)
        loop_schedule(group->loop, task);
}

static void review_all(struct session_group *group)
{
    begin_epoch(group);
    each_session(group, review);
}

void group_use_config(struct session_group *group, struct config *config)
{
    pool_retire_all(&group->pool);
    config_release(group->config);
    group->config = config;
    /* Until now, this worker could open requests under the earlier policy. */
    services_withdraw(group->services, config->policy, group->loop);
    review_all(group);
}

static void notice_changes(struct session_group *group)
{
    /* The loop's clocks stand still within a turn, but another thread may end a role any time. */
    bool is_new_turn = group->review.turn_us != group->loop->now_us;
    group->review.turn_us = group->loop->now_us;
    if (!group_has_role_news(group) &&
        !(is_new_turn && has_time_run_out(&group->review, group->loop)))
        return;
    begin_epoch(group);
    group->review.task.run = review_slice;
    loop_schedule(group->loop, &group->review.task);
}

void review_catch_up(struct session *session)
{
    notice_changes(session->group);
    if (session->epoch != session->group->epoch)
        review(session);
}

/* Closes the session if it held the most when memory ran out. */
static void check_eviction(struct session *session)
{
    if (!session->entry.evicted)
        return;
    if (buffer_length(session->output.bytes) == 0 && pipeline_is_empty(&session->pipeline))
        session_write_error(session,
                            "ERR the proxy reached limits.max_memory, and this client held the "
                            "most; send or fetch less at a time");
    session_close(session, "it held the most when limits.max_memory was reached");
    /* A link that goes on anyway can still bring the outcomes, for their records. */
    if (binding_close_frees_memory(&session->pipeline.binding))
        pipeline_abandon(&session->pipeline);
    session_wake(session);
}

void group_take_news(struct session_group *group)
{
    struct review_state *seen = &group->review;
    notice_changes(group);

    unsigned reviews = group->services->reviews;
    if (reviews != seen->reviews_seen) {
        spares_close_all(&group->pool.spares); /* their server may have been replaced */
        review_all(group);
    }
    seen->reviews_seen = reviews;

    unsigned evictions = group->services->registry.evictions;
    if (evictions != seen->evictions_seen)
        each_session(group, check_eviction);
    seen->evictions_seen = evictions;
}

void group_drain(struct session_group *group, int64_t give_up_ms)
{
    group->draining = true;
    struct session *session;
    LIST_FOREACH (session, &group->sessions, place) {
        session->give_up_ms = earlier_deadline(session->give_up_ms, give_up_ms);
        session_drain(session);
    }
}
