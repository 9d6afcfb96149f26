// The texts of a sample: its prompt, its transcript and its reply.

const textBox = (...text) => h("pre", { dir: "auto" }, text);
const passage = (label, text, kind = "") => text && h(`div.passage.${kind}`, h("h4", label), textBox(text));
const folded = (label, ...body) => h("details", h("summary", label), body);

/** Once the box is on screen, scrolls it so that the place is `share` of the way down. With no place, to its end. */
function scrolledTo(box, place, share) {
  const observer = new ResizeObserver(() => {
    if (!box.clientHeight) return;
    observer.disconnect();
    box.scrollTop = place ? place.offsetTop - share * box.clientHeight : box.scrollHeight;
  });
  observer.observe(box);
  return box;
}

/** Every second piece is marked. A reply opens at its first mark, and one that lacks an answer at its end. */
function replyView({ reply, outcome, transcript }) {
  const box = textBox(reply.map((piece, i) => (i % 2 ? h("mark", { title: "Taken as the answer" }, piece) : piece)));
  const first = box.querySelector("mark");
  return h("div.passage", h("h4", transcript ? "Last reply" : "Reply"), first || outcome ? scrolledTo(box, first, 0.5) : box);
}

/** A text that opens where the question's preview starts, after any instructions and worked examples. */
function questionBox(text, preview) {
  const start = preview ? text.lastIndexOf(preview) : -1;
  if (start <= 0) return textBox(text);
  const question = h("span", text.slice(start));
  return scrolledTo(textBox(text.slice(0, start), question), question, 0.2);
}

function imageView(excerpt, index, place) {
  const alt = `Image ${place + 1}`;
  const onclick = (event) => (event.currentTarget.ariaPressed = event.currentTarget.ariaPressed !== "true");
  const image = h("img", { src: excerpt.images[index], alt });
  return h("button.image", { ariaPressed: false, title: "Show at full size", onclick }, image, h("small", alt));
}

function callView(excerpt, [call, result]) {
  const hasResult = result != null;
  return h(
    "div.call",
    passage("Call", excerpt.texts[call]),
    hasResult && passage("Result", excerpt.texts[result] || " "),
  );
}

function messageView(excerpt, [, text, calls = [], images = []], label, preview) {
  const words = excerpt.texts[text];
  return h(
    "div.passage",
    h("h4", label),
    (words || !calls.length) && questionBox(words, preview),
    images.length > 0 && h("div.images", images.map((index, place) => imageView(excerpt, index, place))),
    calls.map((call) => callView(excerpt, call)),
  );
}

/** A message is labelled with its role, unless it is the only one. */
function promptView({ excerpt, preview }, messages, labelOfOnly) {
  const isOnly = messages.length === 1 && messages[0][0] === "user";
  const views = messages.map((message) => messageView(excerpt, message, isOnly ? labelOfOnly : message[0], preview));
  if (views.length <= 3) return h("div.prompt", views);
  return h("div.prompt", folded(plural(views.length - 1, "earlier message"), views.slice(0, -1)), views.at(-1));
}

/** The model's replies are numbered: as steps if it called tools, and otherwise as turns. */
function transcriptView(excerpt, { transcript, episode }) {
  const unit = episode || transcript.some(([, , calls]) => calls?.length) ? "Step" : "Turn";
  let count = 0;
  const items = transcript.map((message) => {
    const [role] = message;
    if (role !== "assistant") return h("li.other", messageView(excerpt, message, role));
    count += 1;
    return h("li", messageView(excerpt, message, `${unit} ${count}`));
  });
  return h("ol.transcript", items);
}
