package io.lossd;

import io.lossd.v1.FitChunk;
import io.lossd.v1.FitHeader;
import io.lossd.v1.FitRequest;
import io.lossd.v1.FitResponse;
import io.lossd.v1.FitServiceGrpc;
import io.lossd.v1.FitStreamRequest;
import java.util.ArrayList;
import java.util.Arrays;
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
    for (var chunk : rows.chunks(Rows.CHUNK_BYTES)) {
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

  /** Puts rows of NaN at the skipped places, among the rows that were kept. */
  static double[] byRow(Array array, List<Integer> skipped) {
    double[] kept = array.toDoubles();
    if (kept.length == 0) {
      return kept;
    }
    int width = kept.length / array.shape()[0];
    var all = new double[kept.length + skipped.size() * width];
    for (int row = 0, passed = 0; row * width < all.length; row++) {
      if (passed < skipped.size() && skipped.get(passed) == row) {
        Arrays.fill(all, row * width, (row + 1) * width, Double.NaN);
        passed++;
      } else {
        System.arraycopy(kept, (row - passed) * width, all, row * width, width);
      }
    }
    return all;
  }
}
