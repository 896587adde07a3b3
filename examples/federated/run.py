"""Runs the app with three parties on loopback, and checks each mode against training on all rows.

Needs lossd, the engine, flwr and scikit-learn, whose handwritten digits (Alpaydin and Kaynak 1998)
the parties share out. The task is to tell the digits from 5 up from the others.
"""

import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from parties import models
from sklearn.datasets import load_digits

import lossd

PARTY_ROWS = [300, 450, 600]
# As many steps as a party takes in all its rounds.
POOLED_STEPS = 800
TOLERATED = 0.02
PATIENCE_SECONDS = 600


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


class Federation(ExitStack):
    """Flower's SuperLink, and a SuperNode for each party, until the block ends."""

    def start(self, shares: list[tuple[models.Array, models.Array]]) -> None:
        self.home = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.variables = os.environ | {
            "FLWR_HOME": str(self.home),
            "FLWR_TELEMETRY_ENABLED": "0",
            "FLWR_DISABLE_UPDATE_CHECK": "1",
            "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            # Four processes share the machine.
            "OMP_NUM_THREADS": "1",
        }
        link = f"127.0.0.1:{self.launch('flower-superlink')}"
        (self.home / "config.toml").write_text(
            f'[superlink]\ndefault = "here"\nhere = {{ address = "{link}", insecure = true }}\n'
        )
        for number, (images, labels) in enumerate(shares):
            rows = self.home / f"party-{number}.npz"
            np.savez(rows, images=images, labels=labels)
            settings = f"number={number} rows='{rows}'"
            self.launch("flower-supernode", "--superlink", link, "--node-config", settings)

    def launch(self, *command: str) -> int:
        """Gives the port on which the program listens, once it does."""
        port = free_port()
        log = self.home / f"{port}.log"
        process = subprocess.Popen(
            [*command, "--insecure", "--host", "127.0.0.1", "--port", str(port)],
            env=self.variables,
            stdout=self.enter_context(log.open("w")),
            stderr=subprocess.STDOUT,
        )
        self.enter_context(process)
        self.callback(process.terminate)
        deadline = time.monotonic() + PATIENCE_SECONDS
        while process.poll() is None and time.monotonic() < deadline:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    return port
            time.sleep(0.2)
        sys.exit(f"{command[0]} did not start:\n{log.read_text()}")

    def train(self, mode: str, rounds: int, saboteur: int = -1) -> models.Array:
        result = self.home / f"{mode}.npy"
        settings = f"mode='{mode}' rounds={rounds} saboteur={saboteur} result='{result}'"
        ran = subprocess.run(
            ["flwr", "run", str(Path(__file__).parent), "--stream", "--run-config", settings],
            env=self.variables,
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
        )
        if not result.exists():
            sys.exit(f"the mode {mode} gave no model:\n{ran.stdout}{ran.stderr}")
        return np.asarray(np.load(result))


def report(finding: str, is_expected: bool) -> bool:
    print(finding if is_expected else f"{finding}: FAILED", flush=True)
    return is_expected


def main() -> bool:
    pixels, digits = load_digits(return_X_y=True)
    images, labels = pixels / 8 - 1, np.where(digits >= 5, 1.0, -1.0)
    order = np.random.default_rng(0).permutation(len(labels))
    *shares, held_out = np.split(order, np.cumsum(PARTY_ROWS))
    pooled, test = np.concatenate(shares), (images[held_out], labels[held_out])

    network = models.trained(models.first_weights(), images[pooled], labels[pooled], POOLED_STEPS)
    best, passed = models.accuracy(network, *test), []
    print(f"all rows in one place: {best:.1%} right", flush=True)
    with Federation() as federation:
        federation.start([(images[own], labels[own]) for own in shares])
        for name, mode, saboteur, holds in [
            ("secure aggregation", "secure", -1, True),
            ("a saboteur, and the mean", "mean", 0, False),
            ("a saboteur, and the geometric median", "median", 0, True),
        ]:
            right = models.accuracy(federation.train(mode, 4, saboteur), *test)
            passed += [report(f"{name}: {right:.1%} right", (right >= best - TOLERATED) == holds)]
        found = federation.train("regression", 7)

    features, classes = images[pooled][:, models.MIDDLE], labels[pooled] > 0
    fit = lossd.fit(features, classes, "penalized", loss=models.LOGISTIC)
    gap = np.abs(found - np.append(fit.intercept, fit.coefficients)).max()
    passed += [report(f"regression from sums: within {gap:.0e} of that on all rows", gap < 1e-6)]
    return all(passed)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
