"""What the server runs: each round sends out the model, and combines the parties' replies."""

from typing import Any

import numpy as np
from flwr.app import Context
from flwr.common import FitRes, Parameters, ndarrays_to_parameters, parameters_to_ndarrays
from flwr.server import LegacyContext, ServerConfig
from flwr.server.strategy import FedAvg
from flwr.server.workflow import DefaultWorkflow, SecAggPlusWorkflow
from flwr.serverapp import Grid, ServerApp

import lossd

from .models import MIDDLE, Array, first_weights

PARTIES = 3
MODES = ["secure", "mean", "median", "regression"]


class Combination(FedAvg):  # type: ignore[misc, unused-ignore]
    def __init__(self, mode: str) -> None:
        if mode not in MODES:
            raise ValueError(f"mode is {mode!r}, and must be one of {', '.join(MODES)}")
        self.mode, self.rounds = mode, 0
        self.weights: Array = np.zeros(1 + len(MIDDLE)) if mode == "regression" else first_weights()
        super().__init__(
            fraction_evaluate=0,
            min_fit_clients=PARTIES,
            min_available_clients=PARTIES,
            initial_parameters=ndarrays_to_parameters([self.weights]),
        )

    def aggregate_fit(
        self, server_round: int, results: list[tuple[Any, FitRes]], failures: list[Any]
    ) -> tuple[Parameters, dict[str, Any]]:
        if failures:
            raise RuntimeError(f"a party failed in round {server_round}: {failures[0]}")
        updates = [parameters_to_ndarrays(reply.parameters) for _, reply in results]
        if self.mode == "regression":
            gradient, hessian = (np.sum(parts, axis=0) for parts in zip(*updates, strict=True))
            self.weights = self.weights - np.linalg.solve(hessian, gradient)
        elif self.mode == "median":
            self.weights = lossd.center(np.vstack(updates), geometric_median=True).center
        else:
            # Under secure aggregation only the mean is unmasked, and each reply holds that.
            counts = [reply.num_examples for _, reply in results]
            self.weights = np.average(np.vstack(updates), axis=0, weights=counts)
        self.rounds += 1
        return ndarrays_to_parameters([self.weights]), {}


def serve(grid: Grid, context: Context) -> None:
    settings = context.run_config
    combination, rounds = Combination(str(settings["mode"])), int(settings["rounds"])
    masking = SecAggPlusWorkflow(num_shares=PARTIES, reconstruction_threshold=2)
    workflow = DefaultWorkflow(fit_workflow=masking if combination.mode == "secure" else None)
    workflow(grid, LegacyContext(context, ServerConfig(num_rounds=rounds), combination))
    if combination.rounds < rounds:
        raise RuntimeError(f"only {combination.rounds} of {rounds} rounds were completed")
    np.save(str(settings["result"]), combination.weights)


app = ServerApp()
app.main()(serve)
