// The small elements that every view is made of.

/** `h("p.quiet", {title: "…"}, "text", child)`. A string is always text: nothing in this page parses markup. */
function h(tag, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  element.classList.add(...classes.filter(Boolean));
  if (children[0]?.constructor === Object) {
    for (const [key, value] of Object.entries(children.shift())) {
      if (key.startsWith("--")) element.style.setProperty(key, value);
      else element[key] = value;
    }
  }
  return fill(element, children);
}

function fill(element, ...children) {
  element.replaceChildren(
    ...children.flat(Infinity).filter((child) => child != null && child !== false && child !== ""),
  );
  return element;
}

const quiet = (...text) => h("p.quiet", text);
const card = (title, ...body) => h("section.card", h("h2", title), body);

/** Options are values, or pairs of a value and its label. */
function menu(label, options, chosen, onchange) {
  const pairs = options.map((option) => (Array.isArray(option) ? option : [option, option]));
  const items = pairs.map(([value, text]) => h("option", { value, selected: value === chosen }, text));
  return h(
    "label",
    h("span", label),
    h("select", { ariaLabel: label, onchange: (event) => onchange(event.target.value) }, items),
  );
}

/** Replaces an element's children, and keeps the keyboard focus. */
function redraw(element, ...children) {
  const label = element.contains(document.activeElement) && document.activeElement.ariaLabel;
  fill(element, children);
  if (label)
    [...element.querySelectorAll("[aria-label]")]
      .find((each) => each.ariaLabel === label)
      ?.focus({ preventScroll: true });
}

/** Scrolls to an element, and moves the keyboard focus there. */
function moveTo(element) {
  element.tabIndex = -1;
  element.focus({ preventScroll: true });
  element.scrollIntoView();
}

/** A long list, drawn a page at a time. At first, enough pages are drawn to include the item at index `reach`. */
function paged(items, size, draw, reach = 0) {
  const list = h("div");
  const more = h("button.more", { onclick: showMore });
  function drawUpTo(count) {
    list.append(...items.slice(list.children.length, count).map(draw));
    while (list.children.length > count) list.lastChild.remove();
    more.hidden = list.children.length >= items.length;
    more.textContent = `Show more (${formatCount(items.length - list.children.length)} left)`;
  }
  function showMore() {
    const shown = list.children.length;
    drawUpTo(shown + size);
    list.children[shown].querySelector("summary, a, button")?.focus();
  }
  drawUpTo(size * (Math.floor(Math.max(reach, 0) / size) + 1));
  onPrint(list, () => {
    const shown = list.children.length;
    drawUpTo(items.length);
    return () => drawUpTo(shown);
  });
  return [list, more];
}

/** A value and its interval as a small picture, on a scale from `low` to `high`. */
function whisker(value, { ci_low, ci_high }, low, high, kind = "") {
  const at = (x) => `${(100 * ((x ?? value) - low)) / (high - low || 1)}%`;
  return h(`span.whisker.${kind}`, { "--low": at(ci_low), "--value": at(value), "--high": at(ci_high) });
}

/** Buttons that save something. `formats` has, by label, a file extension and a function that makes the contents. */
function saveButtons(title, formats) {
  async function save(extension, make) {
    const name = title.replace(/[^\p{L}\p{N}]+/gu, "-").replace(/^-|-$/g, "");
    const href = URL.createObjectURL(new Blob([await make()]));
    h("a", { href, download: `${name.slice(0, 80).toLowerCase()}.${extension}` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  }
  const buttons = Object.entries(formats).map(([label, [extension, make]]) =>
    h("button", { ariaLabel: `Save as ${label}: ${title}`, onclick: () => save(extension, make) }, label),
  );
  return h("span.save", "Save as", buttons);
}
