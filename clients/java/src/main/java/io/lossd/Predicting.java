package io.lossd;

import io.grpc.Deadline;
import io.lossd.v1.FitServiceGrpc;
import io.lossd.v1.PredictBatchRequest;
import io.lossd.v1.PredictRequest;
import io.lossd.v1.PredictResponse;
import java.util.ArrayList;
import java.util.List;

/** The messages of predictions. */
record Predicting(Connection connection, Deadline deadline)
    implements Batchable<PredictRequest, Prediction> {
  @Override
  public List<Result<Prediction>> together(PredictRequest common, List<PredictRequest> items) {
    var batch = PredictBatchRequest.newBuilder().setCommon(common).addAllRequests(items).build();
    return connection
        .unary(FitServiceGrpc.getPredictBatchMethod(), batch, deadline)
        .getResultsList()
        .stream()
        .map(
            own ->
                Result.of(
                    own.hasError(),
                    own.getError(),
                    () -> Prediction.of(List.of(own.getResponse()))))
        .toList();
  }

  @Override
  public Prediction alone(PredictRequest request) {
    var replies = new ArrayList<PredictResponse>();
    for (var chunk : Rows.of(request).chunks()) {
      try {
        replies.add(
            connection.unary(
                FitServiceGrpc.getPredictMethod(), chunk.rows().addTo(request), deadline));
      } catch (LossdException failure) {
        throw failure.countFrom(chunk.first());
      }
    }
    return Prediction.of(replies);
  }
}
