package io.lossd;

import static io.lossd.ScenarioTest.ANY_PORT;
import static io.lossd.ScenarioTest.assertRefused;
import static io.lossd.ScenarioTest.range;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.lossd.v1.CrossEntropy;
import io.lossd.v1.Model;
import io.lossd.v1.SquaredError;
import java.io.IOException;
import java.util.Arrays;
import java.util.Collections;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

class SparseTest {
  private static final int ROWS = 200_000;
  private static final int FILLED = 100_000;
  private static final int WIDTH = 10_000;

  // Row i has a 1 in column i % WIDTH, as two halves, and the rows after FILLED are empty.
  private final int[] starts =
      IntStream.rangeClosed(0, ROWS).map(row -> 2 * Math.min(row, FILLED)).toArray();
  private final int[] columns =
      IntStream.range(0, 2 * FILLED).map(entry -> entry / 2 % WIDTH).toArray();

  /** It is several messages long. */
  private SparseMatrixSpec indicators() {
    return new SparseMatrixSpec()
        .shape(ROWS, WIDTH)
        .rowStarts(Array.of(starts))
        .columns(Array.of(columns))
        .values(Array.of(range(2 * FILLED, entry -> 0.5)));
  }

  @Test
  void sparseRidgeLargerThanOneMessageHalvesItsTargets() throws IOException {
    double[] target = range(ROWS, row -> row < FILLED ? row % WIDTH % 7 : 0);
    // The penalty equals each column's curvature, 2 * 10 / ROWS.
    var ridge =
        new PenalizedEstimatorSpec(SquaredError.getDefaultInstance()).l2(1e-4).tolerance(1e-12);
    try (var server = Server.start(ANY_PORT)) {
      var spec = new FitSpec().sparseFeatures(indicators()).target(Array.of(target));
      Fit fit = server.client().fit(spec.noIntercept().estimator(ridge));
      var rows = new PredictSpec().model(fit.model()).sparseFeatures(indicators());
      // The objective is 3.25, so the gap leaves an error of sqrt(3.25e-12 / 1e-4).
      assertArrayEquals(
          range(ROWS, row -> target[row] / 2), server.client().predict(rows).score(), 2e-4);
      assertTrue(fit.dualityGap().orElseThrow() <= 1e-12);
    }
  }

  @Test
  void splitSparseMatrixIsRefusedInTheCallersTerms() throws IOException {
    var model = Model.newBuilder().addAllCoefficients(Collections.nCopies(WIDTH, 0.0)).build();
    var spec = new PredictSpec().model(model);
    try (var server = Server.start(ANY_PORT)) {
      var client = server.client();
      columns[190_000] = WIDTH;
      assertRefused(
          "INVALID_VALUE",
          "sparse_features.columns[190000]",
          () -> client.predict(spec.sparseFeatures(indicators())));
      starts[90_000] = 5;
      assertRefused(
          "INVALID_VALUE",
          "sparse_features.row_starts[90000]",
          () -> client.predict(spec.sparseFeatures(indicators())));
      assertRefused(
          "SHAPE_MISMATCH",
          "sparse_features.values",
          () -> client.predict(spec.sparseFeatures(indicators().values(Array.of(1.0)))));
    }
  }

  @Test
  void eachRowsOwnFeatureGivesItsClass() throws IOException {
    var matrix =
        new SparseMatrixSpec()
            .shape(4, 3)
            .rowStarts(Array.of(0, 1, 2, 3, 4L))
            .columns(Array.of(0, 0, 1, 2L))
            .values(Array.of(1, 1, 1, 1.0));
    var spec = new FitSpec().sparseFeatures(matrix).target(Array.of(2, Double.NaN, 0, 1));
    var softmax = new PenalizedEstimatorSpec(CrossEntropy.getDefaultInstance()).l2(0.1);
    try (var server = Server.start(ANY_PORT)) {
      Fit fit = server.client().fit(spec.skipMissing().diagnostics().estimator(softmax));
      var prediction =
          server.client().predict(new PredictSpec().model(fit.model()).sparseFeatures(matrix));
      assertEquals(3, fit.classes().size());
      assertArrayEquals(new int[] {2, 2, 0, 1}, prediction.predictedClasses(fit.model()));
      double[] withGap = prediction.response().clone();
      Arrays.fill(withGap, 3, 6, Double.NaN);
      assertArrayEquals(withGap, fit.fitted(), 1e-12);
      assertRefused(
          "SHAPE_MISMATCH", "model", () -> prediction.predictedClasses(Model.getDefaultInstance()));
    }
  }
}
