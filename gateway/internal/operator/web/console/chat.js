import { pageHead } from './parts.js';

export const chatView = (/** @type {string} */ item = '') => pageHead(item);
