package io.lossd;

import io.lossd.v1.FitServiceGrpc;
import io.lossd.v1.Model;
import io.lossd.v1.PredictRequest;
import io.lossd.v1.PredictResponse;
import java.util.ArrayList;
import java.util.Arrays;

/** The messages of predictions. */
final class Predicting {
  /** It keeps a model and its run of rows under a server's usual limit of 64 MiB. */
  private static final int MOST_REQUEST_BYTES = 48 << 20;

  private Predicting() {}

  /** Makes a call for each run of rows that fits a message. */
  static PredictResponse predict(Caller caller, PredictRequest request) {
    var replies = new ArrayList<PredictResponse>();
    for (var chunk : Rows.of(request).chunks(runBytes(request))) {
      try {
        replies.add(caller.unary(FitServiceGrpc.getPredictMethod(), chunk.rows().addTo(request)));
      } catch (LossdException failure) {
        throw failure.renumber(
            (field, index) ->
                new int[] {
                  SparseRows.placeInWhole(request.getSparseFeatures(), chunk.first(), field, index)
                });
      }
    }
    return Rows.joined(replies);
  }

  /**
   * Each run goes with the model, and for sparse features that may be far larger than a usual run.
   */
  private static int runBytes(PredictRequest request) {
    int model = request.hasSparseFeatures() ? request.getModel().getSerializedSize() : 0;
    return Math.max(Rows.CHUNK_BYTES, Math.min(model, MOST_REQUEST_BYTES - model));
  }

  /** Returns the place of each row's highest score. */
  static int[] classes(Array scores, Model model) {
    int count = model.getClassesCount();
    int[] shape = scores.shape();
    if (count == 0 || shape.length != 2 || shape[1] != count) {
      String problem =
          "has " + count + " classes, but the scores have the shape " + Arrays.toString(shape);
      throw LossdException.invalid("model", "SHAPE_MISMATCH", problem);
    }
    return Arrays.stream(scores.toRows()).mapToInt(Predicting::highest).toArray();
  }

  private static int highest(double[] scores) {
    int best = 0;
    for (int place = 1; place < scores.length; place++) {
      best = scores[place] > scores[best] ? place : best;
    }
    return best;
  }
}
