"""Results side by side, as one HTML file that needs no network."""

from collections import Counter
from collections.abc import Mapping, Sequence
from html import escape
from itertools import cycle
from pathlib import Path

from plotly import graph_objects, offline

from corruption_injector.ownership import starts_like

from .results import COLUMNS, BenchFigures, BenchResult

_LEAD = "<p>Score fusion under each scenario's faults.</p>"
# The key, its title, and how to read it.
METRICS = (
    ("accuracy", "Accuracy", "The share of right answers. Higher is better."),
    (
        "negative_log_likelihood",
        "Negative log-likelihood",
        "Lower is better. Always answering 0.5 gives 0.693.",
    ),
    ("expected_calibration_error", "Expected calibration error", "The standard formula. Lower is better."),
    (
        "uncertainty_risk_correlation",
        "Uncertainty-risk correlation",
        "Higher is better. With no mistakes, it is 0.",
    ),
)
# Told apart by shape too, for readers who cannot tell the colours: plotly's symbol, and its glyph.
MARKS = (("circle", "●"), ("square", "■"), ("diamond", "◆"), ("triangle-up", "▲"), ("cross", "✚"))
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#56b4e9", "#7f6000")
ROW_HEIGHT, MARK_HEIGHT = 30, 11
LONGEST_LABEL = 26

STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2430; }
body { max-width: 1160px; margin: auto; padding: 24px 16px; }
body, .key { background: #fff; }
h1 { font-size: 24px; margin: 0; overflow-wrap: anywhere; }
h2 { font-size: 16px; margin: 0; }
p { color: #566070; margin: 2px 0 8px; max-width: 46em; }
.key { display: flex; flex-wrap: wrap; gap: 2px 22px; padding: 10px 0; position: sticky; top: 0; z-index: 2; }
.charts { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(460px, 100%), 1fr)); }
.charts { gap: 22px 48px; margin: 10px 0 28px; }
.charts section { min-width: 0; }
.figures { overflow-x: auto; }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; white-space: nowrap; }
th, td { padding: 4px 0 4px 18px; text-align: right; vertical-align: top; }
.name { text-align: left; padding: 4px 18px 4px 0; }
tbody { border-top: 1px solid #dde2e8; }
tbody th { font-weight: normal; white-space: normal; overflow-wrap: anywhere; min-width: 7em; }
@media (max-width: 700px) {
  table { font-size: 13px; }
  .name { white-space: normal; overflow-wrap: anywhere; min-width: 7em; padding-right: 8px; }
}
"""

Row = tuple[str, int]  # a scenario's name, and how many before it in its run had that name


class _Run:
    def __init__(self, name: str, result: BenchResult, colour: str, mark: tuple[str, str]) -> None:
        self.name, self.colour, self.symbol = name, colour, mark[0]
        self.key = f'<span><span style="color: {colour}">{mark[1]}</span> {escape(name)}</span>'
        self.rows: dict[Row, BenchFigures] = {}
        seen: Counter[str] = Counter()
        for figures in result.scenarios:
            self.rows[figures.name, seen[figures.name]] = figures
            seen[figures.name] += 1


def is_comparison_page(path: Path) -> bool:
    return starts_like(path, b"<!doctype html>") and f"</h1>{_LEAD}".encode() in path.read_bytes()


def comparison_page(results: Mapping[str, BenchResult]) -> str:
    """`results` are by their files' names, which are shown if the methods do not tell them apart."""
    methods = [result.fusion_method for result in results.values() if result.fusion_method]
    names = methods if len(set(methods)) == len(results) else list(results)
    runs = [_Run(*each) for each in zip(names, results.values(), cycle(COLOURS), cycle(MARKS), strict=False)]
    rows = list(dict.fromkeys(row for run in runs for row in run.rows))
    title = escape(", ".join(dict.fromkeys(result.benchmark_name for result in results.values())))
    charts = "".join(
        f"<section><h2>{heading}</h2><p>{reading}</p>{_chart(key, runs, rows)}</section>"
        for key, heading, reading in METRICS
    )
    return f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title><link rel="icon" href="data:,"><style>{STYLE}</style>
<script>{offline.get_plotlyjs()}</script></head>
<body><h1>{title}</h1>{_LEAD}
<div class="key">{"".join(run.key for run in runs)}</div>
<div class="charts">{charts}</div>
<h2>All figures</h2><p>Reference ECE is there to compare with fusionbench's published results. It is not a
calibration error: on balanced labels, a perfect predictor gets 0.5.</p>
<div class="figures">{_table(runs, rows)}</div>
<script>document.querySelectorAll(".plotly-graph-div").forEach(Plotly.Plots.resize)</script></body></html>
"""


def _chart(key: str, runs: Sequence[_Run], rows: Sequence[Row]) -> str:
    """Dots, not bars, so that the axis may zoom in on small differences. Plotly reads its text as HTML."""
    figure, row_height = graph_objects.Figure(), ROW_HEIGHT + MARK_HEIGHT * (len(runs) - 1)
    for number, run in enumerate(runs):
        offset = (number - (len(runs) - 1) / 2) * MARK_HEIGHT / row_height
        figure.add_scatter(
            x=[getattr(figures, key) for figures in run.rows.values()],
            y=[rows.index(row) + offset for row in run.rows],
            text=[f"{escape(run.name, quote=False)}<br>{escape(name, quote=False)}" for name, _ in run.rows],
            hovertemplate="%{text}<br><b>%{x:.4f}</b><extra></extra>",
            mode="markers",
            marker={"color": run.colour, "symbol": run.symbol, "size": 9},
            cliponaxis=False,
        )
    for band in range(0, len(rows), 2):
        figure.add_hrect(
            band - 0.5, band + 0.5, fillcolor="#1c2430", opacity=0.045, line_width=0, layer="below"
        )
    labels = [name if len(name) <= LONGEST_LABEL else f"{name[: LONGEST_LABEL - 1]}…" for name, _ in rows]
    figure.update_layout(
        template="none",
        height=32 + row_height * len(rows),
        margin={"l": 0, "r": 16, "t": 4, "b": 28, "pad": 6},
        font={"family": "system-ui, sans-serif", "size": 13, "color": "#1c2430"},
        showlegend=False,
        xaxis={"fixedrange": True, "zeroline": False, "gridcolor": "#dde2e8", "nticks": 6, "tickangle": 0},
        yaxis={
            "fixedrange": True,
            "range": [len(rows) - 0.5, -0.5],
            "tickvals": list(range(len(rows))),
            "ticktext": [escape(label, quote=False) for label in labels],
            "automargin": True,
            "showgrid": False,
            "zeroline": False,
        },
    )
    options = {"displayModeBar": False, "responsive": True}
    return str(figure.to_html(full_html=False, include_plotlyjs=False, div_id=key, config=options))


def _table(runs: Sequence[_Run], rows: Sequence[Row]) -> str:
    headings = "".join(f"<th>{title}</th>" for title in ("Samples", *COLUMNS.values()))
    parts = [
        f'<table><thead><tr><th class="name">Scenario</th><th class="name">Run</th>{headings}</tr></thead>'
    ]
    for row in rows:
        present = [run for run in runs if row in run.rows]
        opening = f'<th class="name" rowspan="{len(present)}">{escape(row[0])}</th>'
        parts.append("<tbody>")
        for run in present:
            cells = "".join(f"<td>{cell}</td>" for cell in (run.rows[row].n_samples, *run.rows[row].cells()))
            parts.append(f'<tr>{opening}<td class="name">{run.key}</td>{cells}</tr>')
            opening = ""
        parts.append("</tbody>")
    return "".join(parts) + "</table>"
