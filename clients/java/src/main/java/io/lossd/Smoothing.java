package io.lossd;

import io.grpc.Deadline;
import io.lossd.v1.SmoothBatchRequest;
import io.lossd.v1.SmoothRequest;
import io.lossd.v1.StructureServiceGrpc;
import java.util.List;

/** The messages of smoothing. */
record Smoothing(Connection connection, Deadline deadline)
    implements Batchable<SmoothRequest, Smoothed> {
  @Override
  public List<Result<Smoothed>> together(SmoothRequest common, List<SmoothRequest> items) {
    var batch = SmoothBatchRequest.newBuilder().setCommon(common).addAllRequests(items).build();
    return connection
        .unary(StructureServiceGrpc.getSmoothBatchMethod(), batch, deadline)
        .getResultsList()
        .stream()
        .map(
            own -> Result.of(own.hasError(), own.getError(), () -> new Smoothed(own.getResponse())))
        .toList();
  }

  @Override
  public Smoothed alone(SmoothRequest request) {
    return new Smoothed(
        connection.unary(StructureServiceGrpc.getSmoothMethod(), request, deadline));
  }
}
