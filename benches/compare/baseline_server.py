"""A Huber service on grpcio and NumPy: what one would write without lossd."""

import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc
import numpy as np

from lossd.v1.loss_service_pb2 import EvaluateRequest, EvaluateResponse

from .calls import tensor
from .numpy_losses import huber
from .timing import cores


def evaluate(request: Any, _: grpc.ServicerContext) -> Any:
    prediction, target = (
        np.frombuffer(t.data, "<f4") for t in (request.prediction, request.target)
    )
    value, gradient, hessian = huber(np, prediction, target)
    return EvaluateResponse(
        loss=value, gradient=tensor(gradient), hessian=tensor(hessian), total_weight=len(target)
    )


if __name__ == "__main__":
    method = grpc.unary_unary_rpc_method_handler(
        evaluate, EvaluateRequest.FromString, EvaluateResponse.SerializeToString
    )
    service = grpc.method_handlers_generic_handler("lossd.v1.LossService", {"Evaluate": method})
    server = grpc.server(ThreadPoolExecutor(cores()), [service])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(f"grpc=127.0.0.1:{port}", file=sys.stderr, flush=True)
    server.wait_for_termination()
