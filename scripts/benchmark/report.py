"""Turns the benchmark's figures, keyed by model, engine and measure, into a table and a chart."""

from pathlib import Path
from statistics import geometric_mean

from engines import PEERS

from tidl_ep._tools.diagnosis.noise import EXACT_DB

Figures = dict[str, dict[str, dict[str, float]]]


def speed_ups(figures: Figures, measure: str) -> dict[str, float]:
    """For each model, the fastest peer's time over ours."""
    return {
        model: min(engines[peer][measure] for peer in PEERS if peer in engines) / engines["tidl"][measure]
        for model, engines in figures.items()
    }


def _cell(found: dict[str, float], measure: str) -> str:
    if (figure := found.get(measure)) is None:
        return ""
    if measure == "dB" and figure >= EXACT_DB:
        return "exact"
    return f"{figure:.2f}" if "thread" in measure and figure < 10 else f"{figure:.1f}"


def table(figures: Figures, engines: list[str], measure: str) -> str:
    rows = {model: [_cell(found.get(engine, {}), measure) for engine in engines] for model, found in figures.items()}
    if "thread" in measure and "tidl" in engines and all(found.keys() & PEERS for found in figures.values()):
        ratios = speed_ups(figures, measure)
        rows = {model: [*cells, f"{ratios[model]:.2f}"] for model, cells in rows.items()}
        rows["Geometric mean"] = [""] * len(engines) + [f"{geometric_mean(ratios.values()):.2f}"]
        engines = [*engines, "Speed-up"]
    lines = [[measure, *engines], ["---"] + ["---:"] * len(engines)] + [[name, *cells] for name, cells in rows.items()]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def chart(figures: Figures, measures: list[str], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((7, 1 + 0.36 * len(figures)), layout="constrained")
    axes, height = figure.subplots(), 0.8 / len(measures)
    for index, measure in enumerate(measures):
        places = [row + (index + 0.5) * height - 0.4 for row in range(len(figures))]
        bars = axes.barh(places, list(speed_ups(figures, measure).values()), height, label=measure.split(", ")[1])
        axes.bar_label(bars, fmt="%.2f", padding=2, fontsize=8)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(range(len(figures)), list(figures), parse_math=False)
    axes.set_xlabel("Speed-up over the fastest peer")
    axes.invert_yaxis()
    axes.margins(x=0.08)
    figure.legend(loc="outside upper right", ncols=len(measures), frameon=False)
    figure.savefig(path, dpi=110)
