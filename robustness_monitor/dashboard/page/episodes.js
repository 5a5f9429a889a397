// Each band of the chart as a row of text, with the chosen detector's times.
import { $, clock, html, say, shortName, show } from "./dom.js";

const MOST_ROWS = 30;

/** The chosen detector's episodes in order of time, and among them those that only reached others. */
export function episodesOf(state, chosen) {
  const all = state.report?.episodes ?? [], byFault = new Map(), found = [];
  const overlap = (a, b) => a.start < (b.end ?? Infinity) && b.start < (a.end ?? Infinity);
  const own = state.detectors.indexOf(chosen);
  for (const index of new Set([own, ...all.keys()])) {
    const added = (all[index] ?? []).filter((each) => !byFault.get(each.fault)?.some((other) => overlap(each, other)));
    for (const each of added) {
      byFault.set(each.fault, [...(byFault.get(each.fault) ?? []), each]);
      found.push({ ...each, isOwn: index === own });
    }
  }
  return found.sort((a, b) => a.start - b.start);
}

/** `episodes` are those in the chart. */
export function showEpisodes(state, episodes, chosen) {
  const name = shortName(chosen), unreached = state.report?.unreached[state.detectors.indexOf(chosen)] ?? [];
  const headings = ["Health noticed", `${name} degraded`, `${name} recovered`].slice(0, state.has_clean ? 3 : 1);
  const rows = episodes.slice(-MOST_ROWS).reverse().map((each) => {
    const span = `${clock(Math.round(each.start))} to ${each.end == null ? "now" : clock(Math.round(each.end))}`;
    const absent = unreached.includes(each.fault) ? `did not reach ${name}` : `on no scored frame of ${name}`;
    const cells = each.isOwn
      ? times(each, state).slice(0, headings.length).map((text, index) => html("span", {}, html("small", {}, `${headings[index]} `), text))
      : [html("span", { class: "absent" }, absent)];
    return html("li", { "data-key": `${each.fault} ${each.start}` },
      html("p", {}, html("b", {}, each.fault), ` ${each.strength} `, html("small", {}, span)),
      html("p", { class: "times" }, cells));
  });
  show($("#episodes ul"), rows.length ? rows : [html("li", { class: "absent" }, "No fault has hit a scored frame in the time shown.")]);
  say($("#episodes-about"), `for ${name}, newest first${episodes.length > MOST_ROWS ? `: ${MOST_ROWS} of ${episodes.length}` : ""}`);
  say($("#episodes-note"), !state.has_clean && "Times to degrade and recover are not measured here. They need a monitor with --clean or --clean-run.");
}

function times(episode, state) {
  const { end, time_to_notice: notice, time_to_degrade: degrade, time_to_recover: recover } = episode;
  const after = (time, otherwise) => (time == null ? otherwise : `after ${time.toFixed(1)} s`);
  const unseen = end == null ? "not yet" : "not seen";
  // With no frame to compare, a missing fall is no good news.
  const isBlind = end != null && !episode.frames_compared;
  return [
    after(notice, state.health.report ? unseen : "no health node"),
    after(degrade, isBlind ? "not known" : unseen),
    after(recover, isBlind ? "not known" : degrade == null && end != null ? "no fall seen" : "not yet"),
  ];
}
