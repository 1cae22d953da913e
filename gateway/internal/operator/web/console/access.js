import { pageHead } from './parts.js';

export const accessView = (/** @type {string} */ item = '') => pageHead(item);
