// Printing. What scrolls or waits behind a button on screen is laid out in full for paper.

/** In pixels, the room between the margins of an A4 sheet, at the zoom that print.css sets for print. */
const PAPER_WIDTH = 860;

const preparers = new WeakMap();

/** `prepare` changes the element for print, and returns a function that changes it back. */
function onPrint(element, prepare) {
  element.classList.add("prepared-for-print");
  preparers.set(element, prepare);
}

addEventListener("beforeprint", () => {
  const shown = [...document.querySelectorAll(".prepared-for-print")].filter((element) => element.checkVisibility());
  const restorers = shown.map((element) => preparers.get(element)());
  addEventListener("afterprint", () => restorers.forEach((restore) => restore()), { once: true });
});
