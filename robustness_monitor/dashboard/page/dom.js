// Names come from other people's nodes, so they enter the page only as text nodes and attribute values.

export const $ = (selector, within = document) => within.querySelector(selector);

export const html = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "style") for (const each of Object.entries(value)) element.style.setProperty(...each);
    else element.setAttribute(name, value);
  }
  element.append(...children.flat().filter(Boolean));
  return element;
}

/** Changes only what differs, so that a button keeps its focus and a click is not lost between updates. */
export function show(parent, children) {
  const old = [...parent.childNodes];
  children.forEach((child, index) => {
    const own = old[index];
    if (!own) parent.append(child);
    else if (own.isEqualNode(child)) return;
    else if (own.nodeType === Node.ELEMENT_NODE && own.cloneNode().isEqualNode(child.cloneNode())) {
      show(own, [...child.childNodes]);
    } else own.replaceWith(child);
  });
  old.slice(children.length).forEach((each) => each.remove());
}

/** Sets a text, and hides its element while there is none. */
export function say(element, text) {
  if (element.textContent !== (text || "")) element.textContent = text || "";
  element.hidden = !text;
}

export function offer(select, options) {
  const chosen = select.value;
  show(select, options.map(([value, text]) => html("option", { value }, text)));
  if (options.some(([value]) => value === chosen) && select.value !== chosen) select.value = chosen;
}

export const STALE_AFTER = 2.5;

export function markAge(section, age, what) {
  const isStale = age > STALE_AFTER;
  section.classList.toggle("stale", isStale);
  say($(".stale-note", section), isStale && `No ${what} for ${duration(age)}`);
}

export const duration = (seconds) => (seconds < 120 ? `${Math.round(seconds)} s` : `${Math.round(seconds / 60)} min`);
export const count = (number, one, many = `${one}s`) => `${number.toLocaleString("en")} ${number === 1 ? one : many}`;
export const figure = (value) => (value == null ? "–" : value.toFixed(2));
export const brief = (value) => String(Number(value.toPrecision(3)));
export const shortName = (topic) => topic.replace(/^\//, "").replace(/(.)\/(detections|objects)$/, "$1");

// Amber is kept for faults, and red for alarms.
const SERIES = ["#5cc8ff", "#f78fd0", "#a5e075", "#f2f5f9", "#9d8cff", "#3fd6c6", "#d9c49a"];
export const seriesColour = (index) => (index < 0 ? "#97a3b3" : SERIES[index % SERIES.length]);
