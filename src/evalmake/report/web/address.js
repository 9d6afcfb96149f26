// The address of what is on screen, such as `#compare?a=old&b=new`. It names the view and holds the view's state.

/** The view's name in the address. It is empty if there is none. */
const addressedView = () => location.hash.slice(1).split("?")[0];

/** The view's state in the address, as an object of strings. Anyone can edit it, so check each value before use. */
function readAddress() {
  const query = location.hash.split("?").slice(1).join("?");
  return Object.fromEntries(new URLSearchParams(query));
}

/** The address of a view in some state, for a link's `href`. Empty values are left out. */
function addressOf(view, state = {}) {
  const given = Object.entries(state).filter(([, value]) => value != null && value !== "");
  return given.length ? `#${view}?${new URLSearchParams(given)}` : `#${view}`;
}

/**
 * Records a change that the view has already drawn itself. Back undoes it, unless `replace` is set, which suits typing.
 * After Back, Forward, a link or a reload, the view is made anew, and takes its state from `readAddress`.
 */
function writeAddress(changes, { replace = false } = {}) {
  const address = addressOf(addressedView() || "overview", { ...readAddress(), ...changes });
  if (address === location.hash) return;
  if (replace) history.replaceState(null, "", address);
  else history.pushState(null, "", address);
  dispatchEvent(new Event("addresswritten"));
}

/** Fills an element with `draw(state, choose)`. `choose(changes)` writes to the address, and draws the element again. */
function drawnFromAddress(element, draw) {
  const show = () => redraw(element, draw(readAddress(), choose));
  function choose(changes) {
    writeAddress(changes);
    show();
  }
  show();
  return element;
}

/** The values in the address that the view being made does not have. main.js tells the reader of them. */
const unknownInAddress = new Set();

/** The value from the address if it is one of the options, and otherwise the fallback. */
function oneOf(options, value, fallback = options[0]) {
  if (options.includes(value)) return value;
  if (value) unknownInAddress.add(value);
  return fallback;
}
