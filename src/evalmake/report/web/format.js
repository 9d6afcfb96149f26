// Numbers and dates as text.

function number(value) {
  if (value == null) return "–";
  const size = Math.abs(value);
  return (size < 10 ? value.toFixed(3) : size < 1e6 ? value.toFixed(2) : value.toPrecision(3)).replace("-", "−");
}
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
