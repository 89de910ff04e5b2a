// What an action would send now, what the policy demands for that, and what it would cost.
import { button, h } from "../ui/dom.js";
import { notice, serverWords } from "../ui/states.js";
import { showCommand } from "../ui/text.js";
import { capCost, fetchCost, fixCut, hasGrown, hasNewType, judge } from "../wire/change.js";
import { showPreview } from "./cost.js";
import { lookUp } from "./request.js";

/** @import { Cost, Demands } from "../wire/change.js" */
/** @import { Command } from "../wire/resp.js" */
/** @import { Action } from "./action.js" */

/**
 * @typedef {object} Assessment
 * @property {Command[]} steps
 * @property {Cost[]} costs
 * @property {Demands} demands
 * @property {boolean} isOutgrown It was approved at another cost, and needs a new approval.
 */

/** A busy key always grows. An approval lets this much more through, and so does a second click. */
export const TOLERANCE = 0.1;

/**
 * The proxy runs no approved step whose cost an earlier step of its transaction may change, so
 * nobody should be asked to approve one.
 * @param {Command[]} steps
 * @param {Cost[]} costs Of those that destroy.
 */
function refuseUnapprovable(steps, costs) {
  const write = steps.findIndex((step) => !costs.some(({ command }) => command === step));
  const late = write >= 0 && costs.find(({ command, preview }) =>
    !preview.isError && steps.indexOf(command) > write && command[1] === steps[write][1]);
  if (!late) return;
  throw new Error(`${late.command[0]} needs an approval, and none can cover a key that is ` +
    "written to first. Make two changes of it: add what is new, and then set the TTL or remove " +
    "the old.");
}

/**
 * It throws the refusal of any step that no reason would allow.
 * @param {Action} action
 * @param {Command[]} typed The steps, as the controls give them.
 * @param {string} reason
 * @param {Assessment | null} shown What is on the screen. A trim to a length stops at its count.
 * @returns {Promise<Assessment>}
 */
export async function assess({ place, danger, requested, bind, edit }, typed, reason, shown) {
  // An approval is bound to its words, and in a transaction an earlier step may move the cut.
  let steps = requested || typed.length > 1 ? typed : [await fixCut(place, typed[0])];
  let demands = await judge(place, steps, reason);
  const previewed = steps.filter((_, i) =>
    demands.destructive[i] || (danger && steps.length === 1));
  let costs = await Promise.all(previewed.map((step) => fetchCost(place, step, reason)));
  if (demands.asksApproval) refuseUnapprovable(steps, costs);
  if (steps.length > 1 || costs.length === 0 || costs[0].preview.isError) {
    return { steps, costs, demands, isOutgrown: false };
  }

  const approved = requested && lookUp(requested.tickets[0]).approval?.preview;
  const bounds = [shown?.costs[0]?.preview, requested?.preview, approved].filter((one) => !!one);
  costs = [bounds.reduce(capCost, costs[0])];
  // An edit's own conditions refuse a key of another type, and asking again would not help.
  const isOutgrown = !!approved && !approved.isNull &&
    (hasGrown(approved, costs[0].preview, TOLERANCE) ||
      (!edit && hasNewType(approved, costs[0].preview)));
  if (bind && (!requested || isOutgrown)) {
    steps = [bind(steps[0], costs[0].preview)];
    costs = [{ ...costs[0], command: steps[0] }];
    demands = await judge(place, steps, reason);
  }
  return withDemands({ steps, costs, demands, isOutgrown }, demands);
}

/**
 * A verdict knows of an approval's words, but not of its cost.
 * @param {Assessment} assessment
 * @param {Demands} demands
 * @returns {Assessment}
 */
export function withDemands(assessment, demands) {
  const asksApproval = demands.asksApproval || assessment.isOutgrown;
  return { ...assessment, demands: { ...demands, asksApproval } };
}

/**
 * @param {Cost} cost
 * @param {Action} action
 * @param {() => void} tryAgain
 */
export function showCost({ command, preview, isCapped }, action, tryAgain) {
  return h("section.preview.stack", { "aria-label": "Preview" },
    isCapped && notice("info", "It stops at the count below.",
      "More has been added since it was shown or approved, and that stays."),
    preview.isError ? notice("warn", "There is no preview.", serverWords(preview.text),
      button("Try again", tryAgain, { class: "small" }))
      : (action.preview ?? showPreview)(preview, command),
    showCommand(command));
}
