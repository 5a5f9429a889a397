import { Refusal, get, post } from "./api.js";
import { $, STALE_AFTER, brief, count, html, markAge, offer, say, show } from "./dom.js";

const GROUPS = { cloud: "LiDAR", scan: "Laser scanner", image: "Camera", depth: "Depth camera", objects: "Object lists", any: "Timing and delivery" };
const MOTION = ["imu", "gnss", "odometry", "pose", "twist", "magnetometer", "range", "joints"];
let catalogue, injector, changing = "";

export async function loadCatalogue() {
  catalogue = await get("catalogue");
  const groups = new Map();
  for (const { name, applies_to: kinds } of catalogue.faults) {
    const isBoth = kinds.includes("cloud") && kinds.includes("image");
    const group = isBoth ? "LiDAR and camera" : MOTION.includes(kinds[0]) ? "Navigation" : GROUPS[kinds[0]] ?? "Calibration";
    groups.set(group, [...(groups.get(group) ?? []), html("option", { value: name }, name)]);
  }
  show($("#fault-type"), [...groups.keys()].sort().map((label) => html("optgroup", { label }, groups.get(label))));
  $("#fault-type").value = "fog";
  startForm();
}

export function showControls(latest) {
  injector = latest;
  const { status, problem, age } = injector, isKnown = Boolean(status) && !problem && age < 2 * STALE_AFTER;
  const on = status?.faults.filter((fault) => fault.state === "on") ?? [];
  if (isKnown) {
    const doing = on.map((fault) => `${fault.id} on ${fault.topics.join(", ") || "no topic"}`).join("; ");
    const waiting = status.armed ? "A fault is set, and waits for its time" : "Messages pass through untouched";
    showArmed(status.armed ? "Armed" : "Idle", (status.clock.state === "running" ? "" : `The clock is ${status.clock.state}. `) + (doing || waiting));
  } else showArmed(status ? "Unknown" : problem ? "No controls" : "Connecting", problem);
  // An injector that has stopped answering may still be armed, so the button stays.
  $("#clear-all").disabled = !status || (isKnown && !status.faults.length);
  $("fieldset").disabled = !isKnown;
  $("#fault-form").hidden = !status;
  markAge($("#faults"), !isKnown && status && Math.max(age, STALE_AFTER + 0.1), "answer");
  say($("#no-control"), problem ?? (status?.faults.length === 0 && "None is set."));
  show($("#fault-list"), (status?.faults ?? []).map(faultRow));
  offerTopics();
}

export function showArmed(state, summary) {
  say($("#armed"), state);
  $("#armed").className = `pill ${state.toLowerCase()}`;
  $("#clear-all").className = state.toLowerCase();
  $("#summary").textContent = summary ?? "";
  document.title = `${state} · sensor_faults`;
}

function faultRow(fault) {
  const left = fault.remaining ? ` · ${Math.ceil(fault.remaining)} s left` : "";
  const progress = fault.state === "on" ? `${count(fault.hits, "hit")}${left}` : fault.state;
  const button = (action, text) => html("button", { "data-action": action, "data-id": fault.id, "aria-label": `${text} ${fault.id}` }, text);
  return html("li", { class: `row ${fault.state}` },
    html("div", { class: "name", title: fault.topics.join("\n") },
      html("b", {}, fault.id),
      html("p", { class: "why" }, fault.state === "on" ? `severity ${brief(fault.severity)} · ${progress}` : progress)),
    specOf(fault.id) && button("change", "Change"),
    button("clear", "Clear"));
}

const specOf = (id) => injector.specs.find((spec) => spec.id === id);
const chosenFault = () => catalogue.faults.find((fault) => fault.name === $("#fault-type").value);

function offerTopics() {
  const kinds = (chosenFault()?.applies_to ?? [])
    .filter((kind, _, all) => kind !== "tf" || !all.includes("odometry")) // tf goes with its odometry
    .map((kind) => (kind === "depth" ? "image" : kind)); // the two share a message type
  const suited = Object.entries(injector?.kinds ?? {}).filter(([, kind]) => kinds.includes("any") || kinds.includes(kind));
  const topics = new Set([...suited.map(([topic]) => topic), changing && specOf(changing)?.topic].filter(Boolean));
  offer($("#fault-topic"), [["", topics.size ? "All that it suits" : "None suits it"], ...[...topics].map((topic) => [topic, topic])]);
}

/** With a spec, the form changes that fault. */
function startForm(spec) {
  changing = spec?.id ?? "";
  if (spec) [$("#fault-type").value, $("#severity").value] = [spec.type, spec.severity];
  const fault = chosenFault(), values = { ...spec, ...spec?.params, start: undefined };
  $("#fault-type").disabled = Boolean(spec);
  $("#fault-about").textContent = fault.summary.split("\n")[0];
  $("#settings").replaceChildren(...Object.entries({ ...fault.params, ...catalogue.schedule }).map(([name, schema]) => field(name, schema, values[name])));
  $("#inject").textContent = spec ? `Change ${spec.id}` : "Inject";
  $("#cancel").hidden = !spec;
  offerTopics();
  if (spec) [$("#fault-topic").value, $("details").open] = [spec.topic ?? "", Boolean(spec.params)];
  showSeverity();
}

const written = (value) => (value == null ? "" : typeof value === "object" ? JSON.stringify(value) : String(value));

function field(name, schema, value) {
  const own = { ...schema.anyOf?.[0], ...schema }, choices = own.enum ?? (own.type === "boolean" && [true, false]);
  const input = choices
    ? html("select", { name }, html("option", { value: "" }, `default (${written(own.default) || "none"})`), choices.map((each) => html("option", {}, written(each))))
    : html("input", { name, placeholder: written(own.default), autocomplete: "off", autocapitalize: "off" });
  input.value = written(value);
  const unit = own.unit ?? (name === "probability" || !(name in catalogue.schedule) ? "" : "s");
  return html("label", { title: own.description ?? "" }, name, unit && ` (${unit})`, input);
}

/** An empty field shows the value that the severity gives it. */
function showSeverity() {
  const severity = Number($("#severity").value), below = Math.min(Math.floor(severity), 4);
  $("#severity-value").value = brief(severity);
  for (const input of $("#settings").querySelectorAll("input")) {
    const { levels, rest } = chosenFault().params[input.name] ?? {};
    if (!levels) continue;
    const curve = [rest ?? levels[0], ...levels];
    input.placeholder = brief(curve[below] + (curve[below + 1] - curve[below]) * (severity - below));
  }
}

async function send(route, content) {
  say($("#refusal"), "");
  try {
    showControls(await post(route, content));
    if (changing) startForm();
  } catch (error) {
    say($("#refusal"), error instanceof Refusal ? error.message : "The monitor did not answer, so this may not have taken effect.");
    $("#refusal").scrollIntoView({ block: "nearest" });
  }
}

$("#fault-type").onchange = $("#cancel").onclick = () => startForm();
$("#severity").oninput = ({ target }) => {
  target.value = Math.round(target.value * 10) / 10;
  showSeverity();
};
$("#severity").onkeydown = (event) => {
  const step = { ArrowLeft: -0.5, ArrowDown: -0.5, ArrowRight: 0.5, ArrowUp: 0.5 }[event.key];
  if (!step) return;
  event.preventDefault();
  event.target.value = Number(event.target.value) + step;
  showSeverity();
};
$("#clear-all").onclick = () => send("clear", { id: "all" });
$("#fault-list").onclick = ({ target: { dataset } }) => {
  if (dataset.action === "clear") send("clear", { id: dataset.id });
  if (dataset.action === "change") startForm(specOf(dataset.id));
};
$("#fault-form").onsubmit = (event) => {
  event.preventDefault();
  const given = [...new FormData(event.target)].map(([name, value]) => [name, value.trim()]).filter(([, value]) => value);
  const [type, topic, severity] = ["#fault-type", "#fault-topic", "#severity"].map((each) => $(each).value);
  send("set", { type, topic, severity: Number(severity), id: changing, settings: Object.fromEntries(given) });
};
