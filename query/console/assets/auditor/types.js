// What the auditors' API gives. Its openapi.yaml explains each field.

/** @typedef {{ start: number, end: number }} Span */
/** @typedef {{ id: string, ref: string, name: string }} Called */
/** @typedef {{ path?: string, name: string, state: string, bytes?: number, type?: string, sha256?: string, link?: string }} File */
/** @typedef {{ mid?: string, sender?: string, senderName?: string, sentAt?: number, content: Parts }} Item */

/**
 * @typedef {{
 *   kind: string, event?: string, type?: number, damaged?: boolean, title?: string, text?: string, address?: string,
 *   fields?: { name?: string, value: string }[], url?: string, picture?: string, thumbnail?: string, size?: number, duration?: number,
 *   place?: { latitude: number, longitude: number }, card?: { of: string, id: string }, actor?: string, users?: string[],
 *   target?: string, start?: number, audioOnly?: boolean, quote?: Item, original?: Item, items?: Item[],
 * }} Parts
 */

/**
 * @typedef {{
 *   kind: string, text: string, parts?: Parts, editedAt?: string, beforeFilter?: boolean, files?: File[],
 *   payload: { binaryContent?: string }, textMatches?: Span[],
 * }} Version
 */

/**
 * @typedef {Version & {
 *   midStr: string, messageDt: string, senderId: string, senderName?: string, senderAlias?: string, convName?: string, people?: Called[],
 *   convType: number, convTarget: string, from: string, where: string, marks: string[], earlier: Version[], earlierOmitted?: number,
 *   recalled: boolean, hidden: boolean, flags?: string[], review?: { by: string, at: string },
 * }} Message
 */

/** @typedef {Record<string, string | boolean | undefined>} Query */

export {};
