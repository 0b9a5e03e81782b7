// The verdict at the head of the controls, and the evidence behind it.

import { $, askJson, boundsOf, clearOfPanels, complain, element } from "./page.js";

const RESULTS = { failed: "Failed", unchecked: "Not checked", passed: "Passed" };

function checkItem({ name, result, words, advice }) {
  return element("p", { className: `check ${result}` }, element("b", {}, `${RESULTS[result]}${name && ": "}${name}. `), `${words} ${advice}`);
}

function pairTable(chart, pairs) {
  const row = (tag, ...cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
  const length = (value) => (value === null ? "" : chart.length(value));
  const rows = pairs.map(({ frames, kind, residual, shift, result, repair, box }) => {
    const onclick = () => {
      $("#evidence").close();
      chart.map.fitBounds(boundsOf(box), clearOfPanels());
    };
    const place = element("button", { onclick, title: "Go there" }, frames.join(", "));
    return row("td", place, kind, length(residual), length(shift), result, element("code", {}, repair));
  });
  return element("table", {}, row("th", "Frames", "Kind", "Residual", "Shift", "Result", "To repair"), ...rows);
}

async function showEvidence(chart, { headline, checks }) {
  const body = $("#evidence div");
  $("#evidence h2").textContent = headline;
  body.replaceChildren(...checks.map(checkItem));
  $("#evidence").showModal();
  const { pairs, count, masks } = await askJson("evidence");
  if (pairs.length) {
    body.append(element("h3", {}, `The worst ${pairs.length} of ${count} pairs of frames`), pairTable(chart, pairs));
    body.append(element("p", { className: "quiet" }, "To repair one, give tilemosaic run again with its option."));
  }
  masks.forEach((words, number) => {
    body.append(element("h3", {}, "What was masked"), element("p", {}, words));
    body.append(element("img", { src: `mask/${number}`, alt: "A frame with its mask" }));
  });
}

/** `chart` gives the map, which need not exist until the verdict is clicked. */
export function showVerdict(verdict, chart) {
  $("#verdict").hidden = !verdict;
  if (!verdict) return;
  const having = (wanted) => verdict.checks.filter(({ result }) => result === wanted);
  const open = having("unchecked").map(({ name }) => name).filter(Boolean);
  const lines = [having("failed")[0]?.words, open.length && `Not checked: ${open.join(", ")}.`, "Details…"];
  $("#verdict").className = verdict.verdict;
  $("#verdict b").textContent = verdict.headline;
  $("#verdict span").textContent = lines.filter(Boolean).join(" ");
  $("#verdict").onclick = () => showEvidence(chart(), verdict).catch((error) => complain("evidence", error));
}
