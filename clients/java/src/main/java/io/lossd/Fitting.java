package io.lossd;

import io.lossd.v1.FitChunk;
import io.lossd.v1.FitHeader;
import io.lossd.v1.FitRequest;
import io.lossd.v1.FitResponse;
import io.lossd.v1.FitServiceGrpc;
import io.lossd.v1.FitStreamRequest;
import java.util.ArrayList;
import java.util.List;

/** The messages of fits. */
final class Fitting {
  private Fitting() {}

  /** Streams the rows if they do not fit a message. */
  static FitResponse fit(Caller caller, FitRequest request) {
    var rows = Rows.of(request);
    if (rows.bytes() <= Rows.CHUNK_BYTES) {
      return caller.unary(FitServiceGrpc.getFitMethod(), request);
    }
    var header = FitHeader.newBuilder().setRows(rows.count()).setRequest(rows.removeFrom(request));
    var parts = new ArrayList<>(List.of(FitStreamRequest.newBuilder().setHeader(header).build()));
    for (var chunk : rows.chunks()) {
      parts.add(
          FitStreamRequest.newBuilder()
              .setChunk(chunk.rows().addTo(FitChunk.getDefaultInstance()))
              .build());
    }
    return caller
        .connection()
        .upload(FitServiceGrpc.getFitStreamMethod(), parts, caller.deadline())
        .getResult();
  }

  /** Puts NaN at the skipped rows, among the values of those that were kept. */
  static double[] byRow(double[] kept, List<Integer> skipped) {
    var all = new double[kept.length == 0 ? 0 : kept.length + skipped.size()];
    for (int row = 0, passed = 0; row < all.length; row++) {
      boolean isSkipped = passed < skipped.size() && skipped.get(passed) == row;
      all[row] = isSkipped ? Double.NaN : kept[row - passed];
      passed += isSkipped ? 1 : 0;
    }
    return all;
  }
}
