"""Writing the tables into the manual, and drawing them."""

import re
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path

import matplotlib.pyplot as plt

from .programs import ROOT
from .timing import cores

DOCS = ROOT / "docs"
PEERS = ["numpy", "torch", "jax", "scikit-learn", "skglm", "tslearn", "grpcio"]
CHARTED = {
    "fits": "fit",
    "models": "fit",
    "engine": "in process",
    "transport": "call",
    "rows": "kernel",
    "kernels": "kernel",
}


def block(name: str) -> re.Pattern[str]:
    return re.compile(rf"(?<=<!-- {name} -->\n).*?(?=<!-- /{name} -->)", re.DOTALL)


def write(name: str, text: str) -> None:
    """Replaces what stands between the comments that bear `name`, on whichever page has them."""
    (page,) = (page for page in DOCS.glob("*.md") if block(name).search(page.read_text()))
    page.write_text(block(name).sub(lambda _: f"\n{text}\n\n", page.read_text()))


def write_machine() -> None:
    cpu = Path("/proc/cpuinfo").read_text()
    model = next(iter(re.findall(r"model name\s*: (.*)", cpu)), "an unnamed processor")
    vectors = "AVX-512" if "avx512f" in cpu else "AVX2" if "avx2" in cpu else "other vectors"
    peers = ", ".join(f"{name} {version(name)}" for name in PEERS)
    write("machine", f"Measured on {cores()} cores of {model} with {vectors}, against {peers}.")


def charted_rows() -> Iterator[tuple[str, float, str]]:
    """The label, speed-up and target of each comparison with a peer on all cores, from the page."""
    page = (DOCS / "performance.md").read_text()
    for section, kind in CHARTED.items():
        for line in block(section).findall(page)[0].strip().splitlines()[2:]:
            case, _, peer, _, ratio, target = (cell.strip() for cell in line.split("|")[1:-1])
            case, _, threads = case.partition(", threads: ")
            if target and threads != "1" and "ten times" not in case:
                yield f"{kind}: {case}  /  {peer}", float(ratio), target


def draw_chart() -> None:
    labels, ratios, targets = zip(*charted_rows(), strict=True)
    colours = ["#d55e00" if "missed" in target else "#0072b2" for target in targets]

    figure, axes = plt.subplots(figsize=(10.5, 0.3 * len(labels) + 1), layout="constrained")
    bars = axes.barh(labels, [ratio - 1 for ratio in ratios], left=1, color=colours)
    for bar, ratio in zip(bars, ratios, strict=True):
        middle = bar.get_y() + bar.get_height() / 2
        axes.text(1.01, middle, f"{ratio:g}", transform=axes.get_yaxis_transform(), va="center")
    axes.scatter(
        [float(target.split()[0]) for target in targets], labels, marker="|", s=150, c="black"
    )
    axes.axvline(1, color="grey", linewidth=0.8)
    axes.set(xscale="log", xlim=(0.3, 300), ylim=(len(labels) - 0.4, -0.6))
    axes.set_xticks([0.5, 1, 2, 5, 10, 20, 50, 100, 200])
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_xlabel("lossd's speed over the peer's. A tick is the target; orange missed it.")
    figure.savefig(DOCS / "pictures/speed.png", dpi=100)
