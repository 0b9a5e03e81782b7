// What every part of the page needs. Text from a store is only ever set as text, never as markup.

export const $ = (selector) => document.querySelector(selector);

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export async function ask(path, options) {
  const reply = await fetch(path, options);
  if (!reply.ok) throw new Error(await reply.text());
  return reply;
}

export const askJson = async (path, options) => (await ask(path, options)).json();

export const inWords = (error) =>
  error instanceof TypeError ? "The viewer has stopped. Start it again to go on." : error.message;

const problems = new Map();

/** Show what went wrong with a part of the page, until that part calls again with no error. */
export function complain(part, error) {
  problems.set(part, error && inWords(error));
  const words = [...new Set(problems.values())].filter(Boolean).join("\n");
  Object.assign($("#problem"), { textContent: words, hidden: !words });
}

export const rounded = (value, digits = 3) => String(Number(value.toPrecision(digits)));

export const isPressed = (button) => button.getAttribute("aria-pressed") === "true";

/** Leaflet's latitude is the map's y, and its longitude the map's x. */
export const at = ([x, y]) => L.latLng(y, x);
export const boundsOf = (box) => L.latLngBounds(at(box), at(box.slice(2)));
export const pathOf = ({ lng, lat }) => `${lng.toFixed(6)}/${lat.toFixed(6)}`;

export const isNarrow = () => innerWidth <= 800;

export function fold(folded) {
  $("#controls").classList.toggle("folded", folded);
  $("#fold").setAttribute("aria-expanded", !folded);
}

/** The paddings, as Leaflet takes them, that keep something clear of the panels. */
export function clearOfPanels() {
  const [controls, inspector] = ["#controls", "#inspector"].map((id) => $(id).getBoundingClientRect());
  const [before, after] = isNarrow()
    ? [[0, controls.bottom], [0, inspector.height && innerHeight - inspector.top]]
    : [[controls.right, 0], [inspector.width && innerWidth - inspector.left, 30]];
  const margin = L.point(24, 24);
  return { paddingTopLeft: margin.add(before), paddingBottomRight: margin.add(after) };
}
