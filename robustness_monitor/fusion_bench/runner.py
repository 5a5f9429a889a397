"""One run: each scenario damages a fresh copy of the data, which is then fused and measured."""

from pathlib import Path
from random import Random

from corruption_injector.errors import InputError, suggest

from .config import BUILT_IN_SCENARIOS, BenchDataset, Config
from .operators import ALL_SENSORS, perturbed
from .results import BenchResult, measure
from .samples import Samples, synthetic_samples
from .store import read_samples


def run_benchmark(config: Config, notes: list[str]) -> BenchResult:
    settings, scenarios = config.benchmark, config.scenarios or BUILT_IN_SCENARIOS
    samples, rule = _samples(config.dataset), settings.rule()
    if not len(samples.labels):
        raise InputError("The data has no samples to score. Check the config's dataset.")
    # One generator serves the whole run, as in the reference, so a scenario depends on those before it.
    rng, figures = Random(settings.seed), []
    for scenario in scenarios:
        damaged = perturbed(samples, scenario.operations, rng)
        fused = rule.fuse(damaged.scores, damaged.uncertainties, damaged.sensors)
        figures.append(
            measure(scenario.name, samples.labels, fused.score, fused.uncertainty, settings.calibration_bins)
        )

    targets = {operation.target for scenario in scenarios for operation in scenario.operations}
    known = (*samples.sensors, ALL_SENSORS)
    for target in sorted(targets.difference(known)):
        notes.append(
            f"The data has no sensor '{target}', so operations on it did nothing. {suggest(target, known)}"
        )
    return BenchResult(
        benchmark_name=settings.name,
        seed=settings.seed,
        fusion_method=settings.fusion_method,
        scenarios=figures,
    )


def _samples(dataset: BenchDataset) -> Samples:
    if dataset.source == "synthetic":
        return synthetic_samples(dataset.n_samples, dataset.seed)
    return read_samples(Path(dataset.db_path or ""), dataset.table, dataset.limit)
