// Which commands of a request are ticked. A refusal belongs to the node id, because a node that asks again gets a new
// request id. Ticking the command again counts for that one request, so it never widens another that has the same node id.

/** @typedef {import('./types.js').Request} Request */

/** @param {Request} request @param {string} command */
const keyOf = (request, command) => JSON.stringify(['unticked', request.nodeId, command]);

/**
 * The tab's storage holds, for each refused command, the id of the request where it was ticked again, or "".
 * @param {Request} request
 * @param {string} command
 */
export function isTicked(request, command) {
  const exception = sessionStorage.getItem(keyOf(request, command));
  return exception === null || exception === request.requestId;
}

/**
 * @param {Request} request
 * @param {string} command
 * @param {boolean} ticked
 */
export function setTicked(request, command, ticked) {
  sessionStorage.setItem(keyOf(request, command), ticked ? request.requestId : '');
}
