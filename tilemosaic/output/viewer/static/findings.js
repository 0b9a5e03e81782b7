// The findings: their shapes on the map, their list, and the form that changes one.

import { $, askJson, at, complain, element, inWords } from "./page.js";

const STYLE = { color: "#22d3ee", weight: 2, fillOpacity: 0.08, bubblingMouseEvents: false };
const SHAPES = {
  point: ([point]) => L.circleMarker(point, { ...STYLE, radius: 8 }),
  line: (points) => L.polyline(points, { ...STYLE, weight: 3 }),
  area: (points) => L.polygon(points, { ...STYLE, fill: false }),
};
const ANCHORS = {
  coordinates: "No frame of this mosaic holds it, so it stays at its coordinates.",
  lost: "The frames that showed it are no longer in the mosaic.",
};
const PARTS = ["name", "note"];

export function addFindings({ map, geometry }, inspector) {
  const shapes = L.layerGroup().addTo(map);
  let findings = [];
  let form; // the finding in the form: its id, and the name and note that the typing began from
  let queue = Promise.resolve();

  const field = (part) => $(`#finding-${part}`);

  function show(listed) {
    findings = listed;
    shapes.clearLayers();
    for (const { id, number, kind, name, points, centre } of findings.filter(({ centre }) => centre)) {
      SHAPES[kind](points.map(at)).on("click", () => select(id)).addTo(shapes);
      L.tooltip({ permanent: true, direction: "right", offset: [10, 0], className: "label" })
        .setLatLng(at(centre))
        .setContent(element("span", {}, `${number}. ${name}`))
        .addTo(shapes);
    }
    const item = ({ id, name }) => element("li", {}, element("button", { onclick: () => select(id) }, name || "…"));
    $("#findings").replaceChildren(...findings.map(item));
    fill();
  }

  function fill() {
    const finding = findings.find(({ id }) => id === form?.id);
    if (!finding) return;
    for (const part of PARTS.filter((part) => field(part).value === form[part])) {
      if (form[part] !== finding[part]) field(part).value = form[part] = finding[part];
    }
    $("#finding-number").textContent = `Finding ${finding.number}: ${finding.kind}`;
    $("#size").textContent = [finding.size, ANCHORS[finding.anchor]].filter(Boolean).join("\n");
  }

  /** Changes go one after another, so that each begins from what the last one left. */
  function send(change) {
    const sent = queue.then(async () => {
      const reply = await askJson("findings", { method: "POST", body: JSON.stringify(change()) });
      show(reply.findings);
      return reply.id;
    });
    queue = sent.catch(() => {});
    return sent;
  }

  const refresh = () => (queue = queue.then(() => askJson("findings").then(show)).catch(() => {}));

  async function save() {
    const saving = form;
    const isNew = (part) => saving && ![saving[part], saving.sent[part]].includes(field(part).value);
    for (const [part, text] of PARTS.filter(isNew).map((part) => [part, field(part).value])) {
      saving.sent[part] = text;
      try {
        await send(() => ({ action: part, id: saving.id, old: saving[part].trim(), new: text }));
        saving[part] = text;
        $("#saved").textContent = "Saved.";
        complain("findings");
      } catch (error) {
        await refresh();
        saving[part] = findings.find(({ id }) => id === saving.id)?.[part] ?? saving[part];
        $("#saved").textContent = inWords(error);
        if (form !== saving) complain("findings", new Error(`${inWords(error)} It was: ${text}`));
      }
      delete saving.sent[part];
    }
  }

  function select(id) {
    save();
    form = { id, name: "", note: "", sent: {} };
    for (const part of PARTS) field(part).value = "";
    $("#saved").textContent = "";
    $("#finding").hidden = false;
    fill();
    const { centre } = findings.find((finding) => finding.id === id);
    inspector.inspect(centre && at(centre));
  }

  function deselect() {
    save();
    form = undefined;
    $("#finding").hidden = true;
  }

  async function measure(row, ends) {
    const { id } = form;
    const height = () => findings.find((finding) => finding.id === id).height.toFixed(2);
    $("#large-words").textContent = await send(() => ({ action: "shadow", id, row, ends })).then(
      () => `It is ${height()} m high. That is saved; two more clicks measure again.`,
      inWords,
    );
  }

  async function mark(kind, positions) {
    try {
      const points = positions.map(({ lng, lat }) => [lng, lat]);
      select(await send(() => ({ action: "mark", kind, points })));
      complain("findings");
      field("name").select();
    } catch (error) {
      complain("findings", error);
      throw error;
    }
  }

  $("#finding").onchange = save;
  $("#finding").onsubmit = (event) => {
    event.preventDefault();
    save();
  };
  $("#shadow").hidden = !geometry.acoustic || !geometry.layers.includes("mosaic");
  $("#shadow").onclick = () =>
    inspector.enlarge("Click where the shadow begins behind the target, and then where it ends.", measure);
  $("#remove").onclick = () => {
    const { id } = form;
    if (!confirm(`Remove “${field("name").value}”?`)) return;
    send(() => ({ action: "remove", id })).then(inspector.close, (error) => complain("findings", error));
  };
  map.on("inspectorclose", deselect);
  addEventListener("beforeunload", (event) => {
    if (form && PARTS.some((part) => field(part).value !== form[part])) event.preventDefault();
  });
  return { mark, deselect, refresh };
}
