package io.lossd;

import io.grpc.Deadline;
import io.lossd.v1.FitBatchRequest;
import io.lossd.v1.FitChunk;
import io.lossd.v1.FitHeader;
import io.lossd.v1.FitRequest;
import io.lossd.v1.FitServiceGrpc;
import io.lossd.v1.FitStreamRequest;
import java.util.ArrayList;
import java.util.List;

/** The messages of fits. */
record Fitting(Connection connection, Deadline deadline) implements Batchable<FitRequest, Fit> {
  @Override
  public List<Result<Fit>> together(FitRequest common, List<FitRequest> items) {
    var batch = FitBatchRequest.newBuilder().setCommon(common).addAllRequests(items).build();
    return connection
        .unary(FitServiceGrpc.getFitBatchMethod(), batch, deadline)
        .getResultsList()
        .stream()
        .map(own -> Result.of(own.hasError(), own.getError(), () -> new Fit(own.getResponse())))
        .toList();
  }

  @Override
  public Fit alone(FitRequest request) {
    var rows = Rows.of(request);
    if (rows.bytes() <= Rows.CHUNK_BYTES) {
      return new Fit(connection.unary(FitServiceGrpc.getFitMethod(), request, deadline));
    }
    var header = FitHeader.newBuilder().setRows(rows.count()).setRequest(rows.removeFrom(request));
    var parts = new ArrayList<>(List.of(FitStreamRequest.newBuilder().setHeader(header).build()));
    for (var chunk : rows.chunks()) {
      parts.add(
          FitStreamRequest.newBuilder()
              .setChunk(chunk.rows().addTo(FitChunk.getDefaultInstance()))
              .build());
    }
    return new Fit(
        connection.upload(FitServiceGrpc.getFitStreamMethod(), parts, deadline).getResult());
  }
}
