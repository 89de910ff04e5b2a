// Dialogs for requests: approve, reject, cancel, run what was approved, ask for a role, revoke one.
import { keptRequest } from "../app/drafts.js";
import { accessTo, allApprovals, refresh, subscribeToAll } from "../app/store.js";
import { openDialog } from "../ui/dialog.js";
import { button, fill, h, update } from "../ui/dom.js";
import { field, form, input, select, submitButton } from "../ui/fields.js";
import { counted, duration } from "../ui/format.js";
import { failure, notice } from "../ui/states.js";
import { table } from "../ui/table.js";
import { showCommand, showName, showText } from "../ui/text.js";
import { readApproval } from "../wire/access.js";
import { hasGrown, hasNewType } from "../wire/change.js";
import { run, withReason } from "../wire/commands.js";
import { describeRun, showOutcome, showPreview } from "./cost.js";
import { keptEdit, openAction, reasonHint } from "./flow.js";
import { lookUp, whyNotApproved, whyNotIn } from "./request.js";

/** @import { Child } from "../ui/dom.js" */
/** @import { Approval } from "../wire/access.js" */
/** @import { Place } from "../wire/http.js" */
/** @import { Reply } from "../wire/resp.js" */
/** @import { Ticket } from "./request.js" */

/** The console's commands whose every word an approval lists. */
const LISTED_WHOLE =
  /^(XTRIM|XDEL|XDELEX|XACKDEL|XSETID|XCLAIM|XGROUP \w+|DEL|UNLINK|GATE DELETE)$/;

const SAMPLE = 10;

/** How the pseudonym of a secret name ends. */
const PSEUDONYM = /hash:[0-9a-f]{20}$/;

/** @param {string} word */
export const isPseudonym = (word) => PSEUDONYM.test(word);

/** @param {Approval} approval */
function isListedWhole(approval) {
  return LISTED_WHOLE.test(approval.command) && !listedWords(approval).some(isPseudonym);
}

/** @param {Approval} approval */
function listedWords({ command, keys, args }) {
  return [...command.split(" "), ...keys, ...args];
}

/**
 * The steps that were approved, or null if only the client that asked has them.
 * @param {Approval} approval
 */
export function approvedSteps(approval) {
  return keptEdit(approval.id)?.steps ?? keptRequest(approval.id) ??
    (isListedWhole(approval) ? [listedWords(approval)] : null);
}

/** @param {Reply[]} grants Of a role, on the request's connection. */
function showGrants(grants) {
  if (grants.length === 0) return h("p.hint", {}, "It grants nothing on this connection.");
  /** @type {(grant: Reply, member: string, label: string) => Child} */
  const scope = (grant, member, label) => grant.get(member).items.length > 0 && h("div", {},
    `${label} `, grant.get(member).texts.map((name, i) => [i > 0 && ", ", showName(name)]));
  return table("Grants", grants, [
    { title: "Grant", kind: "lead", cell: (grant) => (grant.get("deny").isNull
      ? `Allows ${grant.get("allow").texts.join(", ")}`
      : `Denies ${grant.get("deny").texts.join(", ")}`) },
    { title: "On", kind: "wide", cell: (grant) => [
      grant.get("keys").items.length + grant.get("channels").items.length === 0 &&
        h("div", {}, "every key and channel"),
      scope(grant, "keys", "keys"), scope(grant, "channels", "channels"),
      scope(grant, "databases", "in databases"), scope(grant, "commands", "only by")] },
  ]);
}

/**
 * A long list of keys is a count and a sample, and the whole of it is a click away.
 * @param {Approval} approval
 */
function showWords(approval) {
  const { command, keys, words } = approval;
  const all = words?.length ? words : listedWords(approval);
  if (all.length <= 3 * SAMPLE && keys.length <= SAMPLE) return showCommand(all, Infinity);
  const rest = h("details", {}, h("summary", {}, "The whole command"));
  rest.addEventListener("toggle", () => rest.append(showCommand(all, Infinity)), { once: true });
  return [keys.length > SAMPLE && h("p", {}, h("strong", {}, counted(keys.length, "key")),
    `, of which these are the first ${SAMPLE}:`),
  showCommand(all, command.split(" ").length + SAMPLE), rest];
}

/** @param {Approval} approval */
function showFields({ fields, words }) {
  return fields.length > 0 && !words?.length && h("p", {}, h("span.hint", {}, "Fields "),
    fields.map((name, i) => [i > 0 && ", ", h("code", {}, showName(name))]),
    fields.some((name) => name.includes("*")) &&
      h("span.hint", {}, " (a star stands for an id, or for many names)"));
}

/**
 * Or the words that are listed would pass for the command that is to run.
 * @param {Approval} approval
 */
function showOmissions(approval) {
  const { command, words } = approval;
  const isDeletion = command === "GATE DELETE";
  const mayLackValues = !words?.length && !LISTED_WHOLE.test(command);
  return [
    mayLackValues && h("p.hint", {}, words ? "The values are not shown to you."
      : `${approval.isSupervised ? "A supervised user asks. " : ""}Any values are left out here.`),
    listedWords(approval).some(isPseudonym) && (isDeletion
      ? notice("warn", "The glob is hidden,", "since it could spell part of a secret name. " +
        "Judge it by its preview, or ask what it is.")
      : h("p.hint", {}, "A name with ", h("code", {}, "hash:"), " stands for a secret one.")),
  ];
}

/**
 * Each step of a transaction has a request of its own. Only a supervised user's approvals are bound
 * to the transaction, so nobody else's step may be judged by the company that it seems to keep.
 * @param {Approval} approval
 */
function showCompanions({ connection, db, id, user, reason, isRole, isSupervised }) {
  const others = isRole ? [] : allApprovals().filter((one) => one.id !== id && !one.isRole &&
    one.connection.name === connection.name && one.db === db && one.user === user &&
    one.reason === reason && one.state !== "rejected");
  return others.length > 0 && h("p.hint", {},
    `This user has ${counted(others.length, "other request")} with the same reason. `,
    isSupervised ? "If they are steps of one transaction, none runs until all are approved."
      : "Judge each by itself: once approved, it can be run without the others.");
}

/**
 * What was asked, why, and what it would cost.
 * @param {Approval} approval
 */
export function showRequest(approval, { withPreview = true } = {}) {
  const words = listedWords(approval);
  return h("div.stack.request", {},
    approval.isRole
      ? [h("p", {}, "The role ", h("strong", {}, showName(approval.args[0])),
        `, for ${duration(parseInt(approval.args[1], 10))}`), showGrants(approval.grants)]
      : [showWords(approval), showFields(approval), showOmissions(approval)],
    approval.reason &&
      h("p", {}, h("span.hint", {}, "Reason given "), h("q", {}, showText(approval.reason))),
    showCompanions(approval),
    approval.rejectedBy && h("p", {}, h("span.hint", {}, "Rejected by ",
      showText(approval.rejectedBy), " "), h("q", {}, showText(approval.objection))),
    withPreview && !approval.isRole && h("div.preview.stack", {}, approval.preview.isNull
      ? h("p.hint", {}, approval.binds === "no-loss" ? "The preview of this command has failed."
        : "There is no preview of this command.")
      : [h("p.hint", {}, approval.isFresh ? "Preview, of the data as it is now"
        : "Preview, from earlier"), showPreview(approval.preview, words)],
    approval.binds !== "cost" && h("p.hint", {}, approval.binds === "no-loss"
      ? "Once approved, it runs only if it destroys nothing. Otherwise it needs a new approval."
      : "An approval binds only its words, not its cost.")));
}

/**
 * What every dialog that settles or ends a request has in common.
 * @param {Approval} approval
 * @param {string[]} states In which it can do so.
 */
function about({ connection, db, id }, states) {
  const place = { connection, db, proxyOnly: true };
  return { place, obstacle: () => whyNotIn({ place, id }, states) };
}

/**
 * An approval binds the preview that the server last gave, so the dialog opens only with that.
 * @param {Approval} listed
 */
export async function openApprove(listed) {
  const approval = await fetchAgain(listed, "").catch(() => listed);
  if (document.querySelector("dialog[open]")) return; // from a second click during the wait
  (approval.reasonShowsWords ? offerValues : confirmApproval)(approval);
}

/**
 * @param {Approval} listed
 * @param {string} reason
 */
async function fetchAgain(listed, reason) {
  const { connection, id } = listed;
  const [fresh] = (await run({ connection, db: 0, proxyOnly: true },
    withReason(reason, ["GATE", "APPROVALS", id]))).items;
  return fresh ? readApproval(connection, fresh) : listed;
}

/**
 * For an approver who sees what would be written only by unmasking it.
 * @param {Approval} approval
 */
function offerValues(approval) {
  const reason = input("reason", { maxlength: 1024, spellcheck: "true" });
  const problem = h("div");
  const { place, obstacle } = about(approval, ["pending"]);
  openDialog("See the values first", place, (close, signal) => {
    /** @param {Approval} chosen */
    function goOn(chosen) {
      if (!reason.isConnected) return;
      close();
      confirmApproval(chosen);
    }
    async function show() {
      try {
        if (!reason.value.trim()) throw new Error("Give a reason.");
        await refresh(approval.connection);
        if (!obstacle()) goOn(await fetchAgain(approval, reason.value));
      } catch (error) {
        fill(problem, failure(error));
      }
    }
    const status = h("div", { role: "status" });
    const element = form({ class: "stack" }, show,
      h("p", {}, "A mask covers what this request would write. Seeing it is an unmasked read, " +
        "which is recorded with your name and this reason."),
      field("Reason", reason, reasonHint(approval.connection)), problem,
      h("div.buttons", {}, button("Go on without them", () => goOn(approval)),
        submitButton("Show the values")));
    subscribeToAll(() => {
      const words = obstacle();
      update(status, words);
      element.hidden = !!words;
    }, signal);
    return [status, element];
  });
}

/** @param {Approval} approval */
function confirmApproval(approval) {
  const { id } = approval;
  const { place, obstacle } = about(approval, ["pending"]);
  const ticket = { place, id, openedAt: performance.now() };
  function isOutdated() {
    const stored = lookUp(ticket).approval?.preview;
    return !!stored &&
      (hasGrown(approval.preview, stored, 0) || hasNewType(approval.preview, stored));
  }
  openAction({
    title: "Approve the request",
    place,
    obstacle: () => obstacle() ?? (isOutdated() && notice("warn", "The cost has grown.",
      "You were shown a newer preview elsewhere, and would approve that. Open the request again.")),
    content: [h("p", {}, h("strong", {}, showText(approval.user)), approval.isRole
      ? " will hold this role on this connection, starting now."
      : ` may then run this command once, ${approval.isSupervised ? ""
        : "alone or in a transaction, "}within 15 minutes. Approving does not run it.`,
    approval.binds === "cost" && " The approval binds the cost below."), showRequest(approval)],
    showsValues: !!approval.words?.length,
    verb: "Approve",
    command: () => ["GATE", "APPROVE", approval.id],
    outcome: () => notice("good", "Approved."),
  });
}

/** @param {Approval} approval */
export function openReject(approval) {
  openAction({
    title: `Reject request ${approval.id}`, // a draft is kept by its dialog's title
    ...about(approval, ["pending"]),
    content: [h("p", {}, "Nothing changes, and ", h("strong", {}, showText(approval.user)),
      " sees that the request was rejected."), showRequest(approval, { withPreview: false })],
    verb: "Reject",
    danger: true,
    ownReason: "free",
    command: (reason) => ["GATE", "REJECT", approval.id, reason],
    outcome: () => notice("good", "Rejected."),
  });
}

/** @param {Approval} approval */
export function openCancel(approval) {
  openAction({
    title: "Cancel your request",
    ...about(approval, ["pending", "approved"]),
    content: [h("p", {}, "The request is withdrawn, with any approval that it has. Nothing runs."),
      showRequest(approval, { withPreview: false })],
    verb: "Cancel request",
    dismiss: "Keep it",
    danger: true,
    command: () => ["GATE", "CANCEL", approval.id],
    outcome: () => notice("good", "The request is cancelled."),
  });
}

/** @param {Approval} approval */
export function openRevoke(approval) {
  openAction({
    title: "Revoke the role",
    ...about(approval, ["approved"]),
    content: [h("p", {}, h("strong", {}, showText(approval.user)),
      " loses this role at once, on all their clients."), showRequest(approval)],
    verb: "Revoke",
    danger: true,
    command: () => ["GATE", "REVOKE", approval.id],
    outcome: () => notice("good", "The role is revoked."),
  });
}

/**
 * @param {Approval} approval
 * @param {(string | number)[][]} steps
 */
export function openRunApproved({ connection, db, id, keys, reason }, steps) {
  const place = { connection, db, key: keys.length === 1 ? keys[0] : undefined };
  openAction({
    title: "Run what was approved",
    place,
    content: h("p", {}, "The command runs once, with the words and the reason that were " +
      "approved: ", h("q", {}, showText(reason)), ". The preview is of the data as it is now."),
    verb: "Run",
    danger: true,
    mayLackPreview: true,
    requested: { reason, tickets: [{ place, id }] },
    command: () => steps,
    ...keptEdit(id)?.parts,
    outcome: (reply, effect) => showOutcome(describeRun(reply, effect), effect),
  });
}

/**
 * @param {Ticket} ticket
 * @param {AbortSignal} signal
 */
function roleProgress(ticket, signal) {
  const element = h("div", { role: "status" });
  const draw = () => update(element,
    whyNotApproved(ticket) ?? notice("good", "Approved.", "You hold the role now."));
  subscribeToAll(draw, signal);
  draw();
  return element;
}

/** @param {Place} place */
export function openRequestRole(place) {
  const requestable = accessTo(place)?.requestable ?? [];
  if (requestable.length === 0) return;
  const role = select("role", requestable.map((terms) => [terms.role,
    `${terms.role}: up to ${duration(terms.maxSeconds)}, ` +
    (terms.needsApproval ? "with approval" : "no approval needed")]));
  const seconds = Math.min(1800, requestable[0].maxSeconds);
  const time = input("duration", { value: seconds % 60 ? `${seconds}s` : `${seconds / 60}m` });
  openAction({
    title: "Request a role",
    place: { ...place, proxyOnly: true },
    obstacle: () => !accessTo(place)?.requestable.some((terms) => terms.role === role.value) &&
      notice("info", "You may no longer request this role."),
    content: [h("p", {}, "You hold the role on this connection until the time is up. Where it " +
      "needs approval, the time runs from then."), field("Role", role),
    field("Duration", time, "Such as 90s, 15m or 1h.")],
    verb: "Request role",
    ownReason: "pattern",
    command: (reason) => ["GATE", "REQUEST", role.value, time.value.trim(), reason],
    outcome: ({ text: id }, _, signal) => (id === "OK" ? notice("good", "You hold the role now.")
      : roleProgress({ place, id, openedAt: performance.now() }, signal)),
  });
}
