// Numbers and times as people read them. A figure that is null is a dash, never a zero.

const orDash = (format) => (value) => (value === null ? "–" : format(value));
const number = (options) => orDash(new Intl.NumberFormat("en", options).format);

export const percent = orDash((value) => `${(100 * value).toFixed(1)}%`);
export const signedPercent = number({
  style: "percent", minimumFractionDigits: 1, signDisplay: "exceptZero",
});
export const count = number({});
export const compact = number({ notation: "compact", maximumSignificantDigits: 3 });
const significant = (digits) => orDash((value) => {
  const rounded = Number(value.toPrecision(digits));
  const size = Math.abs(rounded);
  return size && (size >= 1e6 || size < 1e-3) ? rounded.toExponential() : `${rounded}`;
});
export const [amount, reading] = [significant(3), significant(5)];

export const isRegressor = (model) => model.kind === "regressor";
export const isForecaster = (model) => model.leads.length > 0;
export const scoreFormat = (model) => (isRegressor(model) ? amount : percent);

export function duration(seconds) {
  for (const [size, unit] of [[86400, "days"], [3600, "hours"], [60, "min"]]) {
    if (seconds >= 2 * size) return `${Math.floor(seconds / size)} ${unit}`;
  }
  return `${Math.max(0, Math.floor(seconds))} s`;
}

// Shows as much of a moment as tells it from others that lie `apartS` seconds away.
export function clock(time, apartS = 0) {
  const date = new Date(1000 * time);
  if (apartS >= 86400) return date.toLocaleDateString("en", { month: "short", day: "numeric" });
  return date.toLocaleTimeString("en-GB", { timeStyle: apartS >= 60 ? "short" : "medium" });
}

// With its date, unless that is the date of `now`.
export function moment(time, now) {
  const [day, today] = [time, now].map((each) => clock(each, 86400));
  return day === today ? clock(time) : `${day} ${clock(time, 60)}`;
}

const UNIX_TIME_MIN = 1e8; // A smaller time is on the source's own clock, or counts its readings.
export const when = (time, now) => (time >= UNIX_TIME_MIN ? moment(time, now) : count(time));

export const counted = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

export const shortened = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
