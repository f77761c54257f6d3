// The reply of /api/admin/pipeline. What the node could not read is undefined.

/**
 * @typedef {object} Snapshot
 * @property {string} at
 * @property {Trouble[]} troubleDetails
 * @property {number} [lagMs]
 * @property {number} [lagRecords]
 * @property {{ name: string, up: boolean }[]} servers
 * @property {Stage[]} stages
 * @property {{ partition: number, endOffset: number, nextOffset?: number, lagRecords?: number, lagMs?: number }[]} partitions
 * @property {{ name: string, retentionMs: number, headroomMs?: number }[]} logs
 * @property {number} [backfillLeft]
 * @property {number} [deadLetters]
 * @property {number} [openDifferences]
 * @property {{ finished: string, rows: number, entries: number }} [verify]
 * @property {{ server?: string, totalBytes: number, freeBytes: number, reserveBytes: number, daysLeft?: number }[]} [disks]
 * @property {{ messages?: number, counted?: string, oldest?: string, bytes?: number, messagesPerDay?: number, safeToPurgeBefore?: string, lastPurge?: PurgeRecord }} [capacity]
 * @property {{ place?: string, count: number, oldest?: string, last?: { began: string } }} [backups]
 * @property {{ kept: number, waiting: number, keptBytes: number }} [files]
 */

/**
 * @typedef {object} PurgeRecord
 * @property {"running" | "done" | "stopped" | "interrupted"} state
 * @property {string} began
 * @property {string} updated
 * @property {import("./tasks.js").News} [step]
 * @property {string} [error]
 * @property {number} rows
 * @property {number} sparedRows
 * @property {number} bytesBefore
 * @property {number} [bytesAfter]
 */

/**
 * @typedef {object} Seals The reply of /api/admin/seals.
 * @property {string} [publicKey]
 * @property {number} seals
 * @property {string} [sealedSince]
 * @property {string} [sealedAt]
 * @property {{ finishedAt?: string, rows: number, open?: Record<string, { count: number }> }} checked
 */

/**
 * @typedef {object} Trouble
 * @property {string} code
 * @property {"source" | "ingest" | "stream" | "sink" | "clickhouse"} stage
 * @property {"warning" | "failure"} severity
 * @property {string} message
 * @property {string} remedy
 * @property {Record<string, string>} [values] The names and figures in the message.
 */

/**
 * @typedef {object} Stage
 * @property {string} name
 * @property {"active" | "standby" | "idle" | "behind" | "stalled" | "retrying" | "halted" | "stopped"} state
 * @property {number} [lagMs]
 * @property {{ rows: number, batches: number, errors: number }} [counts] Only for a stage of this node.
 */

/**
 * @template {{ name: string }} Item
 * @param {Item[]} items
 * @param {string} name
 */
export const named = (items, name) => items.find((item) => item.name === name);

/**
 * Adds up one offset over all partitions, if each is known.
 * @param {Snapshot} snapshot
 * @param {"endOffset" | "nextOffset"} field
 */
export function offsets({ partitions }, field) {
  const sum = partitions.reduce((total, partition) => total + (partition[field] ?? NaN), 0);
  return partitions.length === 0 || Number.isNaN(sum) ? undefined : sum;
}
