"""The pointwise kernels in process, against the fastest of four libraries."""

import itertools
from collections.abc import Iterator

import numpy as np

from lossd.v1.loss_service_pb2 import EvaluateResponse

from .calls import evaluation
from .pointwise_peers import check_answer, logits_and_labels, peers
from .programs import time_natively
from .timing import Row, cores, median_time

LOSSES = {"Huber": "huber", "logistic": "binary_cross_entropy"}


def run() -> Iterator[Row]:
    for (title, name), dtype in itertools.product(LOSSES.items(), ["float32", "float64"]):
        prediction, target = logits_and_labels(1_000_000, dtype)
        request = evaluation(name, prediction, target)
        ours, encoded = time_natively("kernel", request, 300)
        reply = EvaluateResponse.FromString(encoded)
        derivatives = [np.frombuffer(t.data, dtype) for t in (reply.gradient, reply.hessian)]
        times = {}
        for peer, work in peers(name, prediction, target).items():
            check_answer((reply.loss, *derivatives), peer, work)
            times[peer] = median_time(work)
        fastest = min(times, key=lambda peer: times[peer])
        case = f"{title}, {dtype}, threads: {cores()}"
        yield Row(case, ours["lossd"], fastest, times[fastest], 3)
        if name == "huber":
            floor, _ = time_natively("floor", request, 300)
            yield Row(case, ours["lossd"], "only moving the bytes", floor["floor"], 1 / 1.5)
