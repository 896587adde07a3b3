package io.lossd;

import io.lossd.v1.FitServiceGrpc;
import io.lossd.v1.Model;
import io.lossd.v1.PredictRequest;
import io.lossd.v1.PredictResponse;
import io.lossd.v1.Warning;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** The messages of predictions. */
final class Predicting {
  /** It keeps a model and its run of rows under a server's usual limit of 64 MiB. */
  private static final int MOST_REQUEST_BYTES = 48 << 20;

  private Predicting() {}

  /** Makes a call for each run of rows that fits a message. A comparison needs all rows at once. */
  static PredictResponse predict(Caller caller, PredictRequest request) {
    Rows rows = Rows.of(request);
    int limit = runBytes(request);
    if (rows.bytes() <= limit || !request.getCompare().isEmpty()) {
      return caller.unary(FitServiceGrpc.getPredictMethod(), request);
    }
    // A baseline of one row goes with every run.
    boolean isShared =
        request.getBaseline().getColumnsCount() > 0
            && new Rows(Map.of("baseline", request.getBaseline())).count() == 1;
    var replies = new ArrayList<PredictResponse>();
    var warnings = new LinkedHashMap<Warning, Warning.Builder>();
    for (var chunk : (isShared ? rows.without("baseline") : rows).chunks(limit)) {
      try {
        replies.add(caller.unary(FitServiceGrpc.getPredictMethod(), chunk.rows().addTo(request)));
      } catch (LossdException failure) {
        throw failure.renumber(
            (field, index) ->
                new int[] {
                  isShared && field.equals("baseline")
                      ? index
                      : SparseRows.placeInWhole(
                          request.getSparseFeatures(), chunk.first(), field, index)
                });
      }
      addWarnings(warnings, replies.get(replies.size() - 1).getWarningsList(), chunk.first());
    }
    var whole = Rows.joined(replies).toBuilder().clearWarnings();
    warnings.values().forEach(whole::addWarnings);
    return whole.build();
  }

  /** Adds those of the run that starts at the row {@code first}. A known one only gains rows. */
  private static void addWarnings(
      Map<Warning, Warning.Builder> known, List<Warning> added, int first) {
    for (Warning warning : added) {
      var whole =
          known.computeIfAbsent(warning.toBuilder().clearRows().build(), Warning::toBuilder);
      warning.getRowsList().forEach(row -> whole.addRows(first + row));
    }
  }

  /**
   * Each run goes with the model, and with sparse features or groups that may be far larger than a
   * usual run.
   */
  private static int runBytes(PredictRequest request) {
    boolean mayBeLarge = request.hasSparseFeatures() || request.getModel().getGroupsCount() > 0;
    int model = mayBeLarge ? request.getModel().getSerializedSize() : 0;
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
