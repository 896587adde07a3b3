"""What each party runs. Its node's settings give its `number` and the file of its `rows`."""

from collections.abc import Callable
from typing import Any

import numpy as np
from flwr.app import Context, Message
from flwr.client import Client, NumPyClient
from flwr.client.mod import secaggplus_mod
from flwr.clientapp import ClientApp

from .models import Array, regression_sums, trained

LOCAL_STEPS = 200


class Party(NumPyClient):  # type: ignore[misc, unused-ignore]
    def __init__(self, context: Context) -> None:
        self.settings, self.number = context.run_config, context.node_config["number"]
        with np.load(str(context.node_config["rows"])) as rows:
            self.images, self.labels = rows["images"], rows["labels"]

    def fit(
        self, parameters: list[Array], config: object
    ) -> tuple[list[Array], int, dict[str, Any]]:
        (weights,) = parameters
        if self.settings["mode"] == "regression":
            update = regression_sums(weights, self.images, self.labels)
        else:
            update = [trained(weights, self.images, self.labels, LOCAL_STEPS)]
        if self.number == self.settings["saboteur"]:
            noise = np.random.default_rng(0)
            update = [noise.normal(scale=100, size=own.shape) for own in update]
        return update, len(self.labels), {}


def masked_if_secure(
    message: Message, context: Context, proceed: Callable[[Message, Context], Message]
) -> Message:
    if context.run_config["mode"] == "secure":
        return secaggplus_mod(message, context, proceed)
    return proceed(message, context)


def party(context: Context) -> Client:
    return Party(context).to_client()


app = ClientApp(client_fn=party, mods=[masked_if_secure])
