"""The survey as Markdown: what each entry costs, how it races, and what stands out."""

from collections import defaultdict
from collections.abc import Iterator

from benchmarks.race import show
from benchmarks.survey.problems import SHAPES, SIZES
from benchmarks.survey.running import CAP, Timed

_SLACK = 2.0  # Times the growth that a job needs, to allow for caches and a few more iterations.
_TOO_QUICK = 0.005  # Seconds by which no one would notice being slower.
_TOO_SMALL = {"seconds": 0.25, "megabytes": 150}  # For growth to be judged.
_AS_ACCURATE = 1.1


def _figure(value: float) -> str:
    return (
        f"{value:,.0f}"
        if value >= 9.95
        else f"{value:#.2g}"
        if value >= 0.00995
        else f"{value:.3f}"
    )


def _seconds(result: dict | None) -> str:
    if result is None:
        return "-"
    if result["status"] == "ok":
        return _figure(result["seconds"]["fit"])
    return f">{CAP:g}" if result["status"] == "capped" else result["status"]


def _finished(results: dict[str, dict]) -> dict[str, dict]:
    return {size: result for size, result in results.items() if result["status"] == "ok"}


def _slowest(results: dict[str, dict], *calls: str) -> str:
    times = ([r["seconds"][c] for r in results.values() if c in r["seconds"]] for c in calls)
    return ", ".join(_figure(max(each)) if each else "-" for each in times).replace("-, -", "-")


def _costs(timed: Timed) -> list[str]:
    results, finished = timed.defaults, _finished(timed.defaults)
    shapes = [
        ", ".join(_seconds(results[size]) for size in (shape, f"{shape} x10") if size in results)
        for shape in SHAPES
    ]
    first = next(iter(results.values()), {})
    # The first case's memory is mostly that of the imports.
    peaks = [result["megabytes"] for size, result in finished.items() if size != "tiny"]
    return [
        timed.entry.title,
        _figure(first["start"]) if first.get("start") else "-",
        _seconds(results.get("tiny")),
        *(cell or "-" for cell in shapes),
        _slowest(finished, "transform", "predict"),
        _slowest(finished, "save", "load"),
        f"{max(peaks):,.0f}" if peaks else "-",
    ]


def _rival(timed: Timed, size: str) -> tuple[str, dict] | None:
    """The fastest peer that is about as accurate as we are, or else the fastest."""
    ours = timed.told.get(size, {})
    runs = [(title, results[size]) for title, results in timed.peers.items() if size in results]

    def rank(run: tuple[str, dict]) -> tuple:
        if (result := run[1])["status"] != "ok":
            return 2, result["status"] != "capped"
        return ours.get("status") == "ok" and _is_worse(result, ours), result["seconds"]["fit"]

    return min(runs, key=rank) if runs and ours else None


def _is_worse(result: dict, other: dict) -> bool:
    return result["error"] > _AS_ACCURATE * other["error"] + 1e-3


def _race(timed: Timed, size: str) -> str:
    if not (rival := _rival(timed, size)):
        return "-"
    ours, theirs = timed.told[size], rival[1]
    if theirs["status"] == "missing":
        return "not installed"
    if ours["status"] != "ok" or theirs["status"] not in ("ok", "capped"):
        return f"{_seconds(ours)} s against {_seconds(theirs)}".replace("refused s", "refused")
    if theirs["status"] == "capped":
        return f">{_figure(CAP / ours['seconds']['fit'])}x"
    ratio = _figure(theirs["seconds"]["fit"] / ours["seconds"]["fit"])
    return f"{ratio}x ({ours['error']:.2g}, {theirs['error']:.2g})"


def _lost_races(timed: Timed) -> list[str]:
    lost = defaultdict(list)
    for size, ours in timed.told.items():
        title, theirs = _rival(timed, size) or ("", {"status": None})
        if theirs["status"] != "ok" or ours["status"] not in ("ok", "capped"):
            continue
        if ours.get("seconds", {"fit": CAP})["fit"] > theirs["seconds"]["fit"] + _TOO_QUICK:
            is_better = ours["status"] == "ok" and _is_worse(theirs, ours)
            times = f"{_seconds(ours)} s against {_seconds(theirs)}"
            verdict = "slower but more accurate" if is_better else "**slower**"
            lost[f"{verdict} than {title}"].append(f"{size} ({times})")
    return [f"{verdict} on {', '.join(cases)}" for verdict, cases in lost.items()]


def _fast_growth(timed: Timed) -> Iterator[str]:
    for shape in SHAPES:
        usual, large = (timed.defaults.get(size, {}) for size in (shape, f"{shape} x10"))
        most = _SLACK * 10 ** timed.entry.growth.get(shape, 1)
        if usual.get("status") != "ok" or large.get("status") not in ("ok", "capped"):
            continue
        for call, seconds in large.get("seconds", {"fit": CAP}).items():
            if seconds > max(most * usual["seconds"][call], _TOO_SMALL["seconds"]):
                over = "over " * (large["status"] == "capped")
                yield f"{call} **grows** {over}{seconds / usual['seconds'][call]:.0f}x on {shape}"
        if large.get("megabytes", 0) > max(most * usual["megabytes"], _TOO_SMALL["megabytes"]):
            sizes = f"{usual['megabytes']:.0f} to {large['megabytes']:,.0f} MB"
            yield f"memory **grows** from {sizes} on {shape}"


def flags(timed: Timed) -> list[str]:
    failed = [
        f"**fails** on {size}" for size, r in timed.defaults.items() if r["status"] == "failed"
    ]
    return [*failed, *_lost_races(timed), *_fast_growth(timed)]


def show_all(survey: list[Timed]) -> None:
    print("### Costs at the defaults\n")
    show("Name", "Cold start", "Tiny", *map(str.title, SHAPES), "Transform, predict", "Save, load",
         "Peak MB", header=True)  # fmt: skip
    for timed in survey:
        show(*_costs(timed))
    print("\n### Beside the peers\n")
    show("Name", "Peers", *map(str.capitalize, SIZES), header=True)
    for timed in survey:
        if timed.peers:
            show(timed.entry.title, ", ".join(timed.peers), *(_race(timed, size) for size in SIZES))
    print("\n### What stands out\n")
    lines = [f"- {each.entry.title}: {'; '.join(flags(each))}." for each in survey if flags(each)]
    print(
        "\n".join(lines) or "Nothing is slower than its peer, or grows faster than its job needs."
    )
