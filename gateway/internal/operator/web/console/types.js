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
 *   alias?: string, claimedName?: string, tags: string[], connected: boolean, granted: string[], invokable: string[],
 *   scopes: string[], tlsOnly: boolean, inviteId?: string, createdAtMs: number, approvedAtMs: number, lastSeenMs?: number, connectedAtMs?: number,
 *   dangerous?: string[], byNameOnly?: string[],
 * }} Node
 *
 * @typedef {Peer & Declared & {
 *   requestId: string, kind: string, ts: number, dangerous: string[], withheld: string[], byNameOnly?: string[], contested: boolean,
 *   replaces?: Node, deviceId?: string, scopes?: string[], name?: string, notes?: string[], conflict?: boolean,
 * }} Request
 *
 * @typedef {{nodeId: string, remoteIp: string, reason: string, count: number, lastAtMs: number}} Knock
 * @typedef {{pending: Request[], knocking: Knock[], fingerprint?: string}} Pending
 * @typedef {{name: string, atMs: number, value: unknown, cut?: boolean}} Latest
 * @typedef {{deviceId: string, trusted: boolean, connected: boolean, trustedAtMs?: number, revokedAtMs?: number, heldUntilMs?: number}} Device
 * @typedef {{remoteIp: string, untilMs?: number}} Hold
 * @typedef {{nodeId: string, holds: Hold[], deadTokens: number, retired?: string, names: string[]}} Block
 *
 * @typedef {{
 *   name: string, version: string, startedAtMs: number, port: number, listening: string[], tls: string, fingerprint?: string, openclaw: boolean,
 *   services: {name: string, ok: boolean, detail: string}[],
 * }} Status
 *
 * @typedef {{
 *   inviteId: string, commands?: string[], scopes?: string[], tags: string[], uses: number, used: number, expiresAtMs: number,
 * }} Invite
 *
 * @typedef {{
 *   atMs: number, durationMs: number, status: string, node?: string, nodeId?: string, name: string, error?: string, detail?: string,
 * }} Outcome
 *
 * @typedef {{
 *   name: string, on?: string, schedule?: string, nextAtMs?: number, if?: string, edge?: boolean, forMs?: number, cooldownMs?: number,
 *   steps: string[], warnings: string[], counts: Record<string, number>, running: number, last?: Outcome, conditionError?: Outcome,
 * }} Rule
 */

export {};
