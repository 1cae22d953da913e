import { pageHead } from './parts.js';

export const nodesView = (/** @type {string} */ item = '') => pageHead(item);
