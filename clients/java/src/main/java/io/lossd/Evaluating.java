package io.lossd;

import io.grpc.Deadline;
import io.lossd.v1.EvaluateBatchRequest;
import io.lossd.v1.EvaluateRequest;
import io.lossd.v1.LossServiceGrpc;
import java.util.List;

/** The messages of evaluations. */
record Evaluating(Connection connection, Deadline deadline)
    implements Batchable<EvaluateRequest, Evaluation> {
  @Override
  public List<Result<Evaluation>> together(EvaluateRequest none, List<EvaluateRequest> items) {
    var batch = EvaluateBatchRequest.newBuilder().addAllRequests(items).build();
    return connection
        .unary(LossServiceGrpc.getEvaluateBatchMethod(), batch, deadline)
        .getResultsList()
        .stream()
        .map(
            own ->
                Result.of(own.hasError(), own.getError(), () -> new Evaluation(own.getResponse())))
        .toList();
  }

  @Override
  public Evaluation alone(EvaluateRequest request) {
    return new Evaluation(connection.unary(LossServiceGrpc.getEvaluateMethod(), request, deadline));
  }
}
