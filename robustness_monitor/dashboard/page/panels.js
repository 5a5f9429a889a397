import { $, count, figure, html, markAge, say, seriesColour, shortName, show } from "./dom.js";

const absent = (text) => html("li", { class: "absent" }, text);
const why = (reasons) => reasons.map((reason) => html("p", { class: "why" }, reason));

function meter(share, colour, title) {
  return html("span", { class: "meter", title }, html("i", { style: { width: `${100 * share}%`, "--series": colour } }));
}

function showBulletin(section, bulletin, verb, rowsOf) {
  const { report, problem, topic, age } = bulletin;
  markAge(section, report && age, "report");
  const rows = report ? rowsOf(report) : [absent(problem ?? `Nothing on ${topic}. Start “sensor-faults ${verb}” to see it.`)];
  show($("ul", section), rows.length ? rows : [absent("Its report lists nothing yet.")]);
}

export function showTrajectory({ report, window }) {
  const section = $("#trajectory"), path = report?.trajectory;
  section.hidden = !path;
  if (!path) return;
  markAge(section, report.age, "report");
  const metres = (value, digits) => (value == null ? "–" : `${value.toFixed(digits)} m`);
  const cells = (tag, texts) => texts.map((text) => html(tag, {}, text));
  const row = (name, each, kind) => html("tr", { class: kind }, cells("td", [
    name, each ? `${Math.round(100 * each.coverage)}%` : "–", metres(each?.position_error, 3), metres(each?.rpe, 4)]));
  say($("#trajectory-about"), `${path.topic} against ${path.truth}${path.anchor === "world" ? "" : ", both from their first pose"}`);
  show($("table", section), [
    html("tr", {}, cells("th", ["Condition", "Covered", "Position error", "RPE"])),
    row(`Last ${window} s${path.window ? `: ${path.current}` : ""}`, path.window, "recent"),
    ...path.conditions.map((each) => row(each.name, each, each.phase)),
  ]);
  const untested = path.unreached.length ? ` Not reached by ${path.unreached.join(", ")}.` : "";
  say($("#trajectory-run"), path.run && `The whole run: ATE ${metres(path.run.ate, 3)}, RPE ${metres(path.run.rpe, 4)}.${untested}`);
}

export function showHealth(state) {
  const colours = { ok: "var(--good)", alarm: "var(--bad)", doubtful: "var(--fault)" };
  showBulletin($("#health"), state.health, "health", (report) => report.sensors.map((sensor) =>
    html("li", {},
      html("div", { class: "row" },
        html("span", { class: "name", title: sensor.topic }, sensor.topic.replace(/^\/faulted\//, "/")),
        html("span", { class: `state ${sensor.state}` }, sensor.state),
        meter(sensor.reliability, colours[sensor.state] ?? "var(--dim)", `Reliability ${figure(sensor.reliability)}`)),
      why([...sensor.reasons, ...(sensor.doubts ?? [])]))));
}

export function showFusion(state) {
  const names = state.detectors.map(shortName);
  showBulletin($("#fusion"), state.fusion, "fuse", (report) => report.sources.map((source) =>
    html("li", {},
      html("div", { class: "row" },
        html("span", { class: "name" }, source.name),
        source.state === "left_out" && html("span", { class: "state warning" }, "left out"),
        meter(source.weight, seriesColour(names.indexOf(source.name)), `Trust ${figure(source.trust)}`),
        html("span", {}, figure(source.weight))),
      why([...source.reasons, source.error?.text].filter(Boolean)))));
}

export function showWarnings(state) {
  const { status, problem } = state.injector;
  const problems = [
    ...(status?.problems ?? []),
    ...(state.report?.warnings ?? []).map((text) => ({ level: "warning", text })),
  ];
  const rows = problems.map(({ level, text }) => html("li", {}, html("span", { class: `state ${level}` }, `${level} `), text));
  const none = status && !problem ? "None. The injector's wiring checks pass." : "None from the monitor. The wiring is not checked.";
  show($("#warnings ul"), rows.length ? rows : [absent(none)]);
  say($("#warning-count"), problems.length > 0 && count(problems.length, "warning"));
}
