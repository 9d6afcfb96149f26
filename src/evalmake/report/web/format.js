// Numbers and dates as text.

/** Like `toFixed`, but a tie goes to the even digit, as in Python. */
function fixed(value, decimals) {
  const isTie = Math.abs(value * 2 ** (decimals + 1)) % 2 === 1;
  const rounded = isTie ? (2 * Math.round((value * 10 ** decimals) / 2)) / 10 ** decimals : value;
  return rounded.toFixed(decimals);
}

/** The digits are those of `format_number` in tables.py. */
function digitsOf(value) {
  const size = Math.abs(value);
  if (size > 1e-12 && size < 0.001) return value.toPrecision(2);
  if (size < 10) return fixed(value, 3);
  return size < 1e6 ? fixed(value, 2) : value.toPrecision(3);
}

const number = (value) => (value == null ? "–" : digitsOf(value).replace(/^-/, "−"));
const signed = (value) => (value > 0 ? "+" : "") + number(value);
const interval = ({ ci_low, ci_high }, format = number) =>
  ci_low == null ? "" : `${format(ci_low)} to ${format(ci_high)}`;
const formatCount = new Intl.NumberFormat("en").format;
const DATE_FORMAT = new Intl.DateTimeFormat("en-GB", { dateStyle: "long", timeStyle: "short" });
const formatDate = (seconds) => DATE_FORMAT.format(seconds * 1000);
const plural = (count, noun) => `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
const money = (value) => (value && value < 0.1 ? String(+value.toPrecision(2)) : value.toFixed(2));
const probability = (p) => (p < 0.001 ? "< 0.001" : p.toFixed(3));

function duration(seconds) {
  const inUnit = (size, unit) => `${+(seconds / size).toPrecision(3)} ${unit}`;
  if (seconds >= 7200) return inUnit(3600, "h");
  if (seconds >= 120) return inUnit(60, "min");
  return inUnit(1, "s");
}
