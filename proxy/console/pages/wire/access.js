// What the proxy tells of the user's access to one connection: roles, budgets, any freeze, and
// requests for approval.
import { accepted, readVerdict, runAll } from "./commands.js";

/** @import { Connection, Place } from "./http.js" */
/** @import { Reply } from "./resp.js" */

const TIMEOUT_MS = 15_000;
const MAX_PAST = 20;

/**
 * @param {Connection} connection
 * @param {Reply} reply An item of GATE APPROVALS.
 */
export function readApproval(connection, reply) {
  return {
    connection,
    id: reply.get("id").text,
    user: reply.get("user").text,
    db: reply.get("db").number ?? 0,
    command: reply.get("command").text,
    isRole: reply.get("command").text === "GATE REQUEST",
    keys: reply.get("keys").texts,
    args: reply.get("args").texts,
    /** Globs, of which one matches each hash field that the command names. */
    fields: reply.get("fields").texts,
    isSupervised: reply.get("supervised").isTrue,
    /** Of a supervised user's request that was asked for by its id: all its words, values too. */
    words: reply.get("words").isNull ? null : reply.get("words").texts,
    reasonShowsWords: reply.get("reason_shows_words").isTrue,
    grants: reply.get("grants").items,
    reason: reply.get("reason").text,
    expiresIn: reply.get("expires_in").number ?? 0,
    state: reply.get("state").text,
    rejectedBy: reply.get("rejected_by").text,
    objection: reply.get("objection").text,
    preview: reply.get("preview"),
    isFresh: reply.get("fresh").isTrue,
    binds: reply.get("binds").text,
  };
}

/**
 * A freeze of services is named too, though it leaves `frozen` false for a person.
 * @param {Reply} who
 */
function readFreeze(who) {
  const stopsMe = who.get("frozen").isTrue;
  if (!stopsMe && !who.members.some(([name]) => name === "frozen_by")) return null;
  return { stopsMe, by: who.get("frozen_by").text, reason: who.get("frozen_reason").text,
    id: who.get("freeze_id").text };
}

/**
 * A request that was once listed to this user, and what has become of it since.
 * @typedef {{approval: Approval, state: string, approver: string}} Past
 */

/**
 * @param {Place} place
 * @param {Approval[]} listed
 * @param {Known} [before]
 * @returns {Promise<Past[]>} The newest first.
 */
async function fetchPast(place, listed, { approvals, past } = { approvals: [], past: [] }) {
  const ids = new Set(listed.map(({ id }) => id));
  const all = [...approvals.map((approval) =>
    ({ approval, state: approval.state, approver: approval.rejectedBy })), ...past]
    .filter(({ approval }) => !ids.has(approval.id)).slice(0, MAX_PAST);
  const open = all.filter(({ state }) => state === "pending" || state === "approved");
  const replies = open.length === 0 ? [] : await runAll(place,
    open.map(({ approval }) => ["GATE", "APPROVALS", "OUTCOME", approval.id]));
  return all.map((one) => {
    const reply = replies[open.indexOf(one)];
    return reply ? { ...one, state: reply.get("state").text,
      approver: reply.get("approver").text || one.approver } : one;
  });
}

/** @typedef {{approvals: Approval[], past: Past[]}} Known */

/**
 * @param {Connection} connection
 * @param {Known} [before] From the last poll.
 */
export async function fetchAccess(connection, before) {
  const askedAt = performance.now();
  const place = { connection, db: 0, proxyOnly: true, poll: true,
    signal: AbortSignal.timeout(TIMEOUT_MS) };
  const [who, approvals, audit, freeze] = await runAll(place, [
    ["GATE", "WHOAMI"],
    // A fresh preview would become what an approval binds, though nobody had looked at it.
    ["GATE", "APPROVALS", "STORED"],
    ["GATE", "EXPLAIN", "GATE", "AUDIT"],
    ["GATE", "EXPLAIN", "GATE", "FREEZE", "why"],
  ]);
  accepted(who);
  const listed = accepted(approvals).items.map((one) => readApproval(connection, one));
  return {
    askedAt,
    roles: who.get("roles").texts,
    environment: who.get("environment").text,
    mode: who.get("mode").text,
    freeze: readFreeze(who),
    granted: who.get("granted").items.map((one) => ({
      role: one.get("role").text, expiresIn: one.get("expires_in").number ?? 0 })),
    requestable: who.get("may_request").items.map((one) => ({
      role: one.get("role").text, maxSeconds: one.get("max_seconds").number ?? 0,
      needsApproval: one.get("approval").isTrue })),
    budgets: who.get("budgets").items.map((one) => ({ of: one.get("of").text,
      max: one.get("max").number ?? 0, left: one.get("left").number ?? 0 })),
    approvals: listed,
    past: await fetchPast(place, listed, before),
    mayAudit: readVerdict(audit).possible,
    mayFreeze: readVerdict(freeze).possible,
  };
}

/** @typedef {Awaited<ReturnType<typeof fetchAccess>>} Access */
/** @typedef {ReturnType<typeof readApproval>} Approval */
/** @typedef {NonNullable<ReturnType<typeof readFreeze>>} Freeze */
