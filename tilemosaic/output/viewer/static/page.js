// What every part of the page needs. Text from a store is only ever set as textContent.

export const $ = (selector) => document.querySelector(selector);

export async function ask(path, options) {
  const reply = await fetch(path, options);
  if (!reply.ok) throw new Error(await reply.text());
  return reply;
}

export const askJson = async (path) => (await ask(path)).json();

export const rounded = (value, digits = 3) => String(Number(value.toPrecision(digits)));

/** Show a message above the controls, with a bar if `progress` is given; no text hides it. */
export function announce(text, progress) {
  $("#status").hidden = !text;
  $("#status span").textContent = text;
  $("#status progress").hidden = !progress;
  if (progress) $("#status progress").value = progress.done / Math.max(progress.total, 1);
}

/** A button that stays pressed. */
export function toggle(button, changed) {
  button.onclick = () => {
    button.ariaPressed = button.ariaPressed !== "true";
    changed(button.ariaPressed === "true");
  };
}

/** Map positions as the user reads them, to a tenth of a pixel. */
export function writer({ step, unit, crs }) {
  const decimals = Math.max(Math.ceil(-Math.log10(step[0])) + 1, 0);
  const length = (value) => `${value.toFixed(decimals)} ${unit}`;
  const [x, y] = crs ? ["E", "N"] : ["x", "y"];
  return { length, position: ({ lng, lat }) => `${x} ${length(lng)}   ${y} ${length(lat)}` };
}
