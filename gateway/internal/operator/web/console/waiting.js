import { pageHead } from './parts.js';

export const waitingView = (/** @type {string} */ item = '') => pageHead(item);
