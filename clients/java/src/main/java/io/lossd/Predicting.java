package io.lossd;

import io.lossd.v1.FitServiceGrpc;
import io.lossd.v1.PredictRequest;
import io.lossd.v1.PredictResponse;
import java.util.ArrayList;

/** The messages of predictions. */
final class Predicting {
  private Predicting() {}

  /** Makes a call for each run of rows that fits a message. */
  static PredictResponse predict(Caller caller, PredictRequest request) {
    var replies = new ArrayList<PredictResponse>();
    for (var chunk : Rows.of(request).chunks()) {
      try {
        replies.add(caller.unary(FitServiceGrpc.getPredictMethod(), chunk.rows().addTo(request)));
      } catch (LossdException failure) {
        throw failure.renumber((field, index) -> new int[] {chunk.first() + index});
      }
    }
    return Rows.joined(replies);
  }
}
