// Carries the focus, and the caret, over to the elements of a redraw.

const CONTROLS = 'input, textarea, button';

/**
 * Notes where the focus is, and returns the function that puts it back.
 * @param {Map<string, HTMLElement>} before The elements by their place, inner ones first.
 * @returns {(after: Map<string, HTMLElement>) => void}
 */
export function noteFocus(before) {
  const focused = /** @type {HTMLInputElement} */ (document.activeElement);
  const [place, component] = [...before].find(([, element]) => element.contains(focused)) ?? [];
  if (place === undefined) return () => {};
  const index = controlsOf(component).indexOf(focused);
  const { selectionStart, selectionEnd, selectionDirection } = focused;
  return (after) => {
    const control = controlsOf(after.get(place))[index];
    control?.focus({ preventScroll: true });
    // Only some types of input have a selection.
    if (typeof selectionStart === 'number' && typeof control?.selectionStart === 'number') {
      control.setSelectionRange(selectionStart, selectionEnd, selectionDirection ?? undefined);
    }
  };
}

/** @param {HTMLElement | undefined} component */
function controlsOf(component) {
  if (!component) return [];
  return /** @type {HTMLInputElement[]} */ (component.matches(CONTROLS) ? [component] : [...component.querySelectorAll(CONTROLS)]);
}
