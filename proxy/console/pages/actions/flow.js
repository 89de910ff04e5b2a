// The one way from a form to a change: ask the policy, show the preview, take a reason, wait for
// any approval, send it once, and say what came of it.
//
// What runs is what was shown. A click first takes the verdict and the preview again. If either
// now says more than the screen did, the screen is brought up to date and nothing is sent. A trim
// to a length is sent as a trim by id, or else the proxy stops it at the count that was shown. The
// proxy also sees to it that a click which asks for approval runs nothing.
import { keepRequest, restoreDraft, takeDraft } from "../app/drafts.js";
import { accessTo, announceChange, refresh, state, subscribe, subscribeToAll }
  from "../app/store.js";
import { button, fill, h, isInSight, update } from "../ui/dom.js";
import { field, form, input, submitButton } from "../ui/fields.js";
import { failure, loading, notice, serverWords } from "../ui/states.js";
import { demandsOf, hasGrown, hasNewType, judge, sendChange } from "../wire/change.js";
import { Refusal, run } from "../wire/commands.js";
import { Changed } from "../wire/conditions.js";
import { LinkLost } from "../wire/http.js";
import { TOLERANCE, assess, showCost, withDemands } from "./assessment.js";
import { showPendingLoss, showStake } from "./cost.js";
import { conclude, exitButton, openHost } from "./host.js";
import { followProgress } from "./progress.js";
import { whyNotApproved } from "./request.js";

/** @import { Child } from "../ui/dom.js" */
/** @import { Demands } from "../wire/change.js" */
/** @import { Connection, Place } from "../wire/http.js" */
/** @import { Command } from "../wire/resp.js" */
/** @import { Action, Edit } from "./action.js" */
/** @import { Assessment } from "./assessment.js" */
/** @import { Host } from "./host.js" */

const TYPING_MS = 250;
const NOW_RUNS = "This needs no further approval, so the button now runs it.";

/**
 * The edits that wait for approval, by request. They hold stored values, so no storage gets them.
 * @type {Map<string, {steps: Command[], edit: Edit, showsValues?: boolean,
 *   unmasking: typeof state.unmasking}>}
 */
const waitingEdits = new Map();
subscribe(() => [state.concealments, state.user], () => waitingEdits.clear());

/**
 * An edit can be run after the unmasking under which it was made, but no longer shows its values.
 * @param {string} id
 */
export function keptEdit(id) {
  const kept = waitingEdits.get(id);
  if (!kept) return undefined;
  const { steps, edit, showsValues, unmasking } = kept;
  const isHidden = showsValues && unmasking && unmasking !== state.unmasking;
  return { steps, parts: isHidden ? { edit: () => ({ ...edit, difference: hiddenAgain() }) }
    : { edit: () => edit, showsValues } };
}

function hiddenAgain() {
  return notice("info", "The values are hidden again.",
    "Unmasking has ended, or a right of yours has.");
}

/** @param {Connection} connection */
export function reasonHint({ reason_pattern: pattern }) {
  return ["It goes into the audit trail.",
    pattern && [" It must contain a match for ", h("code", {}, pattern)]];
}

/**
 * @param {Place} place
 * @param {unknown} error
 */
function isStoppedByFreeze(place, error) {
  return accessTo(place)?.freeze?.stopsMe && error instanceof Refusal &&
    error.message.includes(`'${place.connection.name}' is frozen`);
}

/** @param {boolean} isOutgrown */
function approvedNotice(isOutgrown) {
  return isOutgrown
    ? notice("warn", "It was approved at another cost.", "It needs a new approval to run.")
    : notice("good", "Approved.",
      "It has not run yet. You can run it once, within 15 minutes of the approval.");
}

/** @param {unknown} error */
function showSendingFailure(error) {
  if (error instanceof LinkLost) {
    return h("div", { role: "alert" }, notice("bad", "The outcome is unknown.", error.message,
      " The command may have run, so look before you send it again."));
  }
  if (error instanceof Changed) {
    return h("div", { role: "alert" }, notice("warn", "Nothing was changed.", error.message,
      " The screen shows how it is now."));
  }
  return failure(error);
}

class Flow {
  /** What is on the screen, or null while the controls are ahead of it. */
  #shown = /** @type {Assessment | null} */ (null);
  #demands = /** @type {Demands | null} */ (null);
  #edit = /** @type {Edit | undefined} */ (undefined);
  #isRefused = false;
  #isConcealed = false;
  /** Verdicts may have changed since the last check began. */
  #isStale = false;
  #tolerance = 0;
  /** Ends the check that is under way, or the one before sending. */
  #checking = new AbortController();
  #timer = 0;

  #reason = input("reason", { maxlength: 1024, spellcheck: "true" });
  #obstacle = h("div", { role: "status" });
  #assessment = h("div.assessment", { "aria-live": "polite" });
  #problem = h("div.problem");
  #stake = h("div.hint");

  /**
   * @param {Action} action
   * @param {Host} host
   */
  constructor(action, host) {
    this.action = action;
    this.host = host;
    this.#demands = action.verdict ? demandsOf(action.place, [action.verdict]) : null;
    this.submit = submitButton(action.verb, action.danger ? "danger" : "primary");
    this.dismiss = action.requested ? exitButton(host)
      : host.close && button(action.dismiss ?? "Cancel", host.close);
    this.reasonField = field("Reason", this.#reason,
      action.ownReason === "free" ? "It goes into the audit trail."
        : reasonHint(action.place.connection));
    this.buttons = h("div.buttons", {}, this.#stake, this.dismiss, this.submit);
    this.form = form({ class: "stack", "aria-label": action.title,
      "data-draft": !action.requested && !action.showsValues && action.title }, () => this.#send(),
    action.content, this.#assessment, this.reasonField, this.#problem, this.buttons);
    this.element = h("div.stack", {}, this.#obstacle, this.form);

    this.#reason.value = action.reason ?? "";
    const draft = action.draft ?? takeDraft(action.title);
    if (draft) restoreDraft(this.form, draft);
    this.form.addEventListener("input", (event) => this.#edited(event.target === this.#reason));
    fill(host.element, this.element);
    this.#follow();
    this.#draw();
    this.#check();
  }

  /** Shows the form again after an outcome. */
  resume() {
    fill(this.host.element, this.element).querySelector("input")?.focus();
    this.#tolerance = 0;
    this.#edited(false);
  }

  #follow() {
    const { action, host: { signal } } = this;
    const isIdle = () => this.element.isConnected && !this.form.ariaBusy;
    subscribeToAll(() => isIdle() && this.#draw(), signal);
    subscribe(() => [state.reviews, !this.#findObstacle()], () => {
      this.#isStale = true;
      if (isIdle()) this.#check();
    }, signal);
    subscribe(() => state.concealments, () => {
      if (!action.showsValues) return;
      this.#isConcealed = true;
      fill(this.form, this.buttons);
      this.#draw();
    }, signal);
  }

  #findObstacle() {
    const { obstacle, requested } = this.action;
    if (this.#isConcealed) return hiddenAgain();
    return requested?.tickets.map(whyNotApproved).find(Boolean) ?? (obstacle?.() || null);
  }

  #givenReason() {
    return this.action.requested?.reason ?? (this.reasonField.hidden ? "" : this.#reason.value);
  }

  /** The label, the demands and the stake all come from one assessment. */
  #draw() {
    const { action } = this;
    const demands = this.#demands;
    const costs = this.#shown?.costs ?? [];
    const obstacle = this.#findObstacle();
    const asks = !!demands?.asksApproval;
    const lacksPreview = !action.place.proxyOnly && (this.#shown
      ? !action.mayLackPreview && costs.some(({ preview }) => preview.isError)
      : action.danger || !!action.edit || !!demands?.destructive.includes(true));
    const isOutgrown = !!this.#shown?.isOutgrown;
    const mayAsk = !action.requested || isOutgrown;

    update(this.#obstacle, obstacle ?? (action.requested && approvedNotice(isOutgrown)));
    this.form.classList.toggle("overtaken", !!obstacle && !action.requested);
    this.#assessment.hidden = this.submit.hidden = this.#stake.hidden = !!obstacle;
    this.reasonField.hidden = !!obstacle || !!action.requested ||
      !(action.ownReason || action.reason || demands?.needsReason);
    this.submit.textContent = asks && mayAsk ? "Request approval" : action.verb;
    this.submit.disabled = !!obstacle || this.#isRefused || lacksPreview || (asks && !mayAsk);
    if (this.form.ariaBusy) return;
    update(this.#stake, [
      !this.#edit?.difference && showStake(costs, accessTo(action.place)?.budgets ?? []),
      asks && " A second person must approve this before it runs.",
      demands?.isApproved && !action.requested && " You have an approval for this."]);
  }

  /** @param {boolean} isReason It changes no cost, but an approval may exist for it. */
  #edited(isReason) {
    if (isReason && (this.action.ownReason || !this.action.place.connection.approvals)) return;
    if (!isReason) this.#shown = null;
    this.#checking.abort();
    (isReason ? this.buttons : this.#assessment).ariaBusy = "true";
    fill(this.#problem);
    this.#draw();
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#check(), TYPING_MS);
  }

  /** Ends any earlier check, and returns where the next is to be sent. */
  #beginCheck() {
    clearTimeout(this.#timer);
    this.#isStale = false;
    this.#checking.abort();
    this.#checking = new AbortController();
    return { ...this.action.place,
      signal: AbortSignal.any([this.#checking.signal, this.host.signal]) };
  }

  /** @returns {Command[]} */
  #typedSteps() {
    const typed = this.action.command(this.#givenReason());
    return /** @type {Command[]} */ (Array.isArray(typed[0]) ? typed : [typed]);
  }

  /**
   * @param {Place} place
   * @param {Command[]} typed
   */
  #assess(place, typed) {
    return assess({ ...this.action, place }, typed, this.#givenReason(), this.#shown);
  }

  /** @param {Assessment} assessment */
  #show(assessment) {
    this.#shown = assessment;
    this.#demands = assessment.demands;
    this.#isRefused = false;
    this.#edit = this.action.edit?.();
    if (this.#edit?.difference) {
      fill(this.#assessment,
        h("section.preview.stack", { "aria-label": "Difference" }, this.#edit.difference));
      return;
    }
    update(this.#assessment, assessment.costs.map((cost) =>
      showCost(cost, this.action, () => this.#edited(false))));
  }

  /** Brings the screen up to date with the controls and the policy. A preview on it stays. */
  async #check() {
    const place = this.#beginCheck();
    try {
      if (!place.proxyOnly && !this.#findObstacle()) await this.#checkControls(place);
      if (place.signal.aborted) return;
    } catch (error) {
      if (place.signal.aborted) return;
      this.#shown = null;
      this.#isRefused = error instanceof Refusal;
      fill(this.#assessment, isStoppedByFreeze(place, error)
        ? notice("warn", "The connection is frozen.",
          "What you have typed stays, and can be sent once it is thawed.")
        : failure(error, () => this.#check()));
    }
    this.#assessment.ariaBusy = this.buttons.ariaBusy = null;
    this.#draw();
  }

  /** @param {Place & {signal: AbortSignal}} place */
  async #checkControls(place) {
    const shown = this.#shown;
    let steps;
    try {
      steps = shown?.steps ?? this.#typedSteps();
    } catch (error) {
      return this.#checkSample(place, /** @type {Error} */ (error).message);
    }
    if (this.action.danger && !this.#assessment.querySelector("section")) {
      fill(this.#assessment, loading("Working out what this would do…"));
    }
    const assessment = shown ? withDemands(shown, await judge(place, steps, this.#givenReason()))
      : await this.#assess(place, steps);
    if (!place.signal.aborted) this.#show(assessment);
  }

  /**
   * @param {Place & {signal: AbortSignal}} place
   * @param {string} missing What the controls lack. It stands in the preview's place.
   */
  async #checkSample(place, missing) {
    const { verdict, danger, edit } = this.action;
    const demands = verdict ? await judge(place, [verdict.command], "") : null;
    if (place.signal.aborted) return;
    this.#demands = demands;
    this.#isRefused = false;
    fill(this.#assessment, (danger || edit) && h("p.preview.hint", {}, missing));
  }

  /**
   * How the previews now say more than those on the screen; or null.
   * @param {Assessment} now
   */
  #findNewCost({ costs, isOutgrown }) {
    // These previews are not on the screen. The conditions hold the edit to what is.
    if (this.#edit?.difference) return null;
    const before = this.#shown?.costs ?? [];
    if (costs.some(({ preview }, i) => preview.isError !== before[i]?.preview.isError)) {
      return notice("warn", "Nothing was sent.", "Look at the preview first.");
    }
    if (costs.some(({ preview }, i) => hasGrown(before[i].preview, preview, this.#tolerance))) {
      this.#tolerance = TOLERANCE;
      return notice("warn", "The cost has grown.", "Nothing was sent.", !isOutgrown &&
        " If the new preview is right, press the button again. It then goes ahead unless the " +
        "cost grows by over a tenth.");
    }
    const isRetyped = !this.#edit?.conditions.length &&
      costs.some(({ preview }, i) => hasNewType(before[i].preview, preview));
    return isRetyped ? notice("warn", "Nothing was sent.",
      "It would now remove a key of another type. Look at the preview first.") : null;
  }

  /**
   * How the policy now demands other things than the screen says; or null.
   * @param {Demands} demands
   */
  #findNewDemand({ asksApproval, needsReason, objection }) {
    if (needsReason && !this.#givenReason().trim()) return failure(new Error("Give a reason."));
    if (objection) return failure(new Refusal(objection));
    if (asksApproval === !!this.#demands?.asksApproval) return null;
    return notice("warn", "Nothing was sent.", asksApproval ? "This now needs approval."
      : NOW_RUNS);
  }

  /** The steps to send, or null if the screen has something new to show. */
  async #confirm() {
    const place = this.#beginCheck();
    // What was previewed is what is sent, also where "15m" ago has moved on since.
    const steps = (!this.action.requested && this.#shown?.steps) || this.#typedSteps();
    if (!this.reasonField.hidden && !this.#reason.value.trim()) throw new Error("Give a reason.");
    let now = null;
    try {
      await refresh(place.connection);
      if (!place.proxyOnly && !this.#findObstacle()) {
        await this.action.premise?.(place);
        now = await this.#assess(place, steps);
      }
    } catch (error) {
      if (place.signal.aborted) return null;
      if (error instanceof Changed) announceChange();
      throw error instanceof LinkLost ? new Error(`Nothing was sent. ${error.message}`) : error;
    }
    if (place.signal.aborted || this.#findObstacle()) return null;
    if (!now) return steps;

    const surprise = this.#findNewCost(now) ?? this.#findNewDemand(now.demands);
    this.#show(now);
    if (surprise) this.#complain(h("div", { role: "alert" }, surprise));
    return surprise ? null : now.steps;
  }

  async #send() {
    if (this.form.ariaBusy || this.submit.disabled) return;
    // A phone's keyboard can send a form while it covers the button, and the stake beside it.
    if (this.#shown?.costs.length && !isInSight(this.#stake)) {
      this.submit.focus();
      this.buttons.scrollIntoView({ block: "nearest" });
      return;
    }
    this.form.ariaBusy = "true";
    fill(this.#problem);
    fill(this.#stake, loading("Working…"));
    let steps = null;
    try {
      steps = await this.#confirm();
      if (steps) await this.#run(steps);
    } catch (error) {
      await this.#fail(error, !!steps);
    }
    if (this.#isStale && this.element.isConnected) await this.#check();
    this.form.ariaBusy = this.#assessment.ariaBusy = this.buttons.ariaBusy = null;
    this.#draw();
    if (this.form.isConnected && this.#reason.value.trim() === "") this.#reason.focus();
  }

  /** @param {Command[]} steps */
  async #run(steps) {
    const { action } = this;
    const reason = action.ownReason ? "" : this.#givenReason();
    const edit = this.#edit;
    const { unmasking } = state;
    // Without the screen's signal: a change that was sent is seen to its end, unless it is stopped.
    const place = { ...action.place, signal: undefined };
    if (action.requested && this.#shown?.isOutgrown) {
      await run({ ...place, proxyOnly: true }, ["GATE", "CANCEL", action.requested.tickets[0].id]);
    }
    const { onProgress, signal, stopped } = followProgress(this.#stake, this.#shown?.costs ?? []);
    const preview = steps.length === 1 ? this.#shown?.costs[0]?.preview : undefined;
    const restraint = { asks: this.#demands?.asksApproval,
      most: preview?.get("removed").number ?? undefined };
    const followed = { ...place, ...restraint, onProgress, signal };
    const { reply, effect, requests } =
      await sendChange(followed, steps, reason, edit?.conditions)
        .catch((error) => {
          if (edit || action.bind) announceChange();
          throw signal.aborted ? stopped() : error;
        });
    const openedAt = performance.now();
    await refresh(place.connection).catch(() => {});

    const host = this.#liveHost();
    if (requests.length > 0) {
      const { showsValues } = action;
      for (const id of requests) {
        if (edit) waitingEdits.set(id, { steps, edit, showsValues, unmasking });
        else keepRequest(id, steps);
      }
      const tickets = requests.map((id) => ({ place, id, openedAt }));
      const lost = action.requested && h("p", {}, serverWords(reply.text.split(". Have ")[0]));
      new Flow({ ...action, content: lost, draft: [], verb: "Run it now", danger: true,
        verdict: undefined, mayLackPreview: true, command: () => steps, edit: edit && (() => edit),
        requested: { reason, tickets, preview } }, host);
    } else {
      conclude(host, [action.outcome(reply, effect, host.signal),
        showPendingLoss(this.#shown?.costs ?? [], effect)]);
      announceChange();
    }
    /** @type {HTMLElement | null} */ (host.element.querySelector(".outcome, .buttons button"))
      ?.focus();
  }

  /** The host, or a new dialog if the user has left it while the change was on its way. */
  #liveHost() {
    return this.host.signal.aborted ? openHost(this.action) : this.host;
  }

  /**
   * @param {unknown} error
   * @param {boolean} wasSent
   */
  async #fail(error, wasSent) {
    const asked = this.#demands?.asksApproval;
    if (error instanceof Refusal && (asked || !wasSent)) {
      await this.#check();
      // The click came before the news of a freeze or an ended role. What the check says of that
      // goes when its cause does, and a complaint would stay.
      if (this.#isRefused && !wasSent) return;
      if (asked && !this.#demands?.asksApproval) {
        this.#complain(h("div", { role: "alert" }, notice("warn", "Nothing has run.", NOW_RUNS)));
        return;
      }
    }
    const words = showSendingFailure(error);
    if (this.host.signal.aborted) conclude(this.#liveHost(), words);
    else this.#complain(words);
  }

  /** @param {Child} words */
  #complain(words) {
    fill(this.#problem, words).scrollIntoView({ block: "nearest" });
  }
}

/** @param {Action} action */
export function openAction(action) {
  openHost(action, (host) => new Flow(action, host));
}

/**
 * The same flow, as a form on a screen.
 * @param {Action} action
 * @param {AbortSignal} signal The view's.
 */
export function actionForm(action, signal) {
  const element = h("div");
  /** @type {Flow} */
  const flow = new Flow(action, { element, signal, again: () => flow.resume() });
  return element;
}
