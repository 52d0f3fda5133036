#!/usr/bin/env python3
"""Draw modelc's lead over the best peer, from files that `side_by_side.py --json` wrote. Each machine gets a panel."""

import argparse
import json
import statistics
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
from matplotlib.figure import Figure

SERIES = {
    "fp32": ("fp32, against peers held to float32", "#9db4cc"),
    "mixed": ("mixed, against peers at their own precision", "#1f5f9f"),
}
BAR = 0.38  # of the distance between models


class Lead(NamedTuple):
    median: float
    quickest: float


Leads = dict[tuple[str, str], Lead]  # by model and precision


def read_leads(paths: list[Path], threads: int) -> dict[str, Leads]:
    machines: dict[str, Leads] = {}
    for path in paths:
        run = json.loads(path.read_text())
        for row in run["rows"]:
            ours, peers = row["results"].pop("modelc"), row["results"].values()
            if row["threads"] == threads and peers:
                machines.setdefault(run["machine"], {})[row["model"], row["precision"]] = Lead(
                    min(statistics.median(peer["leads"]) for peer in peers),
                    min(peer["quickest_ms"] for peer in peers) / ours["quickest_ms"],
                )
    return machines


def models_of(leads: Leads) -> list[str]:
    return list(dict.fromkeys(model for model, _ in leads))


def draw_panel(axes: Any, machine: str, leads: Leads) -> None:
    models = models_of(leads)
    for (precision, (label, colour)), offset in zip(SERIES.items(), (-BAR / 2, BAR / 2)):
        places = [i + offset for i, model in enumerate(models) if (model, precision) in leads]
        shown = [leads[model, precision] for model in models if (model, precision) in leads]
        axes.barh(places, [lead.quickest for lead in shown], BAR, color=colour, label=label)
        for place, lead in zip(places, shown):
            axes.plot(lead.median, place, "d", color="black", markersize=3, label="by the medians instead")
            axes.annotate(
                f"{lead.quickest:.2f}x", (max(lead), place), (5, 0), textcoords="offset points", va="center", size=8
            )
    axes.axvline(1, color="black", linewidth=0.8, linestyle="--")
    axes.set_yticks(range(len(models)), models)
    axes.set_ylim(len(models) - 0.5, -0.5)
    axes.margins(x=0.1)
    axes.set_title(machine, loc="left", fontsize=10)
    axes.spines[["top", "right"]].set_visible(False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", nargs="+", type=Path)
    parser.add_argument("--output", type=Path, required=True, help="an .svg or .png")
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()

    machines = read_leads(args.results, args.threads)
    if not machines:
        parser.error(f"no row has a peer on {args.threads} threads: choose another --threads")
    heights = [len(models_of(leads)) for leads in machines.values()]
    figure = Figure(figsize=(8, 1 + 0.4 * len(heights) + 0.32 * sum(heights)), layout="constrained")
    panels = figure.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    for axes, (machine, leads) in zip(panels, machines.items()):
        draw_panel(axes, machine, leads)
    panels[-1].set_xlabel(f"the best peer's quickest step over modelc's, on {args.threads} threads")
    handles = {label: handle for handle, label in zip(*panels[0].get_legend_handles_labels())}
    figure.legend(handles.values(), handles, loc="outside upper center", ncols=2, frameon=False)
    matplotlib.rcParams["svg.fonttype"] = "none"
    figure.savefig(args.output, metadata={"Date": None})


if __name__ == "__main__":
    main()
