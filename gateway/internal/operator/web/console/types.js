// The shapes of package api, as far as the console reads them.

/**
 * @typedef {object} Peer
 * @property {string} [remoteIp]
 * @property {string} [transport]
 * @property {{machine: string, user: string}} [tailnet]
 *
 * @typedef {object} Declared
 * @property {string} nodeId
 * @property {string} [displayName]
 * @property {string} [platform]
 * @property {string} [version]
 * @property {string} [modelIdentifier]
 * @property {string[]} commands
 *
 * @typedef {Peer & Declared & {
 *   claimedName?: string, connected: boolean, granted: string[], invokable: string[], scopes: string[],
 *   lastSeenMs?: number, roundTripMs?: number,
 * }} Node
 *
 * @typedef {Peer & Declared & {
 *   requestId: string, kind: string, ts: number, dangerous: string[], withheld: string[], contested: boolean,
 *   replaces?: Node, deviceId?: string, scopes?: string[], name?: string, notes?: string[], conflict?: boolean,
 * }} Request
 *
 * @typedef {{name: string, type: string, help: string, required?: boolean, enum?: string[]}} Param
 * @typedef {{name: string, summary?: string, params: Param[], result?: string, dangerous: boolean}} Command
 * @typedef {{ts: number, kind: string, message: string, payload?: unknown}} AuditEvent
 * @typedef {{type: string, text?: string, name?: string, content?: string, mimeType?: string}} Part
 * @typedef {{role: string, content: Part[], errorMessage?: string, stopReason?: string}} Message
 * @typedef {{state: string, runId: string, delta?: string}} RunEvent
 *
 * @typedef {object} View
 * @property {string} title
 * @property {HTMLElement} element
 * @property {() => Promise<void>} refresh Brings it up to date. It is called while the view shows.
 */

export {};
