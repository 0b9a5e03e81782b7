// The page, which follows the store as runs and other pages change it.

import { addChanges } from "./changes.js";
import { Chart } from "./chart.js";
import { addFindings } from "./findings.js";
import { addInspector } from "./inspector.js";
import { addLayers } from "./layers.js";
import { addOverlays } from "./overlays.js";
import { $, askJson, complain, fold, isNarrow } from "./page.js";
import { addReadout } from "./readout.js";
import { addTools } from "./tools.js";
import { showVerdict } from "./verdict.js";

const POLL_MILLISECONDS = 1500;

function open(state) {
  const chart = new Chart();
  chart.show(state.map);
  const [layers, inspector] = [addLayers(chart, state.palettes), addInspector(chart)];
  const findings = addFindings(chart, inspector);
  const tools = addTools(chart, inspector, findings);
  addReadout(chart, layers);
  $("#options").disabled = false;
  return { chart, layers, findings, tools, overlays: addOverlays(chart), changes: addChanges(chart) };
}

function showStatus({ complete, running, progress, resume }) {
  const stage = progress ? `: ${progress.stage}, ${progress.done} of ${progress.total}` : "";
  const stopped = `The run has stopped${stage}. To finish it, give\n${resume}\nIf the recordings have moved, add --inputs and their new place.`;
  $("#status").hidden = complete;
  $("#status span").textContent = running ? `Running${stage}` : stopped;
  $("#status progress").hidden = !(running && progress);
  if (progress) $("#status progress").value = progress.done / Math.max(progress.total, 1);
}

let shown, parts;

async function follow() {
  const [state, last] = [await askJson("state"), shown];
  shown = state;
  document.title = `${state.name} · tilemosaic`;
  $("#name").textContent = state.name;
  showStatus(state);
  complain("chunks", state.damage && new Error(state.damage));
  showVerdict(state.verdict, () => parts.chart);
  if (!state.map) return;
  const { chart, layers, findings, tools, overlays, changes } = (parts ??= open(state));
  if (JSON.stringify(state.map) !== JSON.stringify(chart.geometry)) {
    layers.clear();
    tools.clear();
    chart.show(state.map);
  }
  const isNew = state.version !== last?.version;
  if (isNew || state.edits !== last.edits) findings.refresh();
  await (isNew ? Promise.all([layers, overlays, changes].map((part) => part.refresh(state))) : layers.retry());
}

fold(isNarrow());
$("#fold").onclick = () => fold(!$("#controls").classList.contains("folded"));
for (;;) {
  try {
    await follow();
    complain("store");
  } catch (error) {
    complain("store", error);
    shown = undefined;
  }
  await new Promise((wake) => setTimeout(wake, POLL_MILLISECONDS));
}
