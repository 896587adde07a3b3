"""Writing the tables into the manual, and drawing them."""

import re
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path

import matplotlib.pyplot as plt

from .programs import ROOT
from .timing import cores

DOCS = ROOT / "docs"
PEERS = ["numpy", "torch", "jax", "scikit-learn", "skglm", "statsmodels", "tslearn", "grpcio"]
CHARTED = {
    "fits": "fit",
    "models": "fit",
    "wide": "in process",
    "groups": "in process",
    "structure": "call",
    "filters": "in process",
    "engine": "in process",
    "transport": "call",
    "rows": "kernel",
    "kernels": "kernel",
}


# These rows measure an overhead or a growth, and compare with no library.
YARDSTICKS = (
    "only moving the bytes",
    "raw TCP",
    "an empty tonic handler",
    "ten such calls",
    "NumPy's X'X",
)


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


def charted_rows() -> Iterator[tuple[str, float]]:
    """The label and the speed-up of each comparison with a peer on all cores, from the page."""
    page = (DOCS / "performance.md").read_text()
    for section, kind in CHARTED.items():
        for line in block(section).findall(page)[0].strip().splitlines()[2:]:
            case, _, peer, _, ratio = (cell.strip() for cell in line.split("|")[1:-1])
            case, _, threads = case.replace("`", "").partition(", threads: ")
            if threads != "1" and peer not in YARDSTICKS:
                yield f"{kind}: {case}  /  {peer}", float(ratio)


def draw_chart() -> None:
    labels, ratios = zip(*charted_rows(), strict=True)
    colours = ["#d55e00" if ratio < 1 else "#0072b2" for ratio in ratios]

    figure, axes = plt.subplots(figsize=(10.5, 0.26 * len(labels) + 1), layout="constrained")
    bars = axes.barh(labels, [ratio - 1 for ratio in ratios], left=1, color=colours)
    axes.bar_label(bars, [f"{ratio:g}" for ratio in ratios], padding=3)
    axes.axvline(1, color="grey", linewidth=0.8)
    axes.set(xscale="log", xlim=(min(ratios) / 3, max(ratios) * 2), ylim=(len(labels) - 0.4, -0.6))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_xlabel("The peer's time over lossd's. Orange is where lossd is slower.")
    figure.savefig(DOCS / "pictures/speed.png", dpi=100)
