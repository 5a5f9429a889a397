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
      why(source.reasons))));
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
