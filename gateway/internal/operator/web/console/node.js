import { pageHead } from './parts.js';

export const nodeView = (/** @type {string} */ item = '') => pageHead(item);
