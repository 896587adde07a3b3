package io.lossd;

import static io.lossd.ScenarioTest.ANY_PORT;
import static io.lossd.ScenarioTest.range;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;

import io.lossd.v1.Warning;
import java.io.IOException;
import java.util.Arrays;
import java.util.List;
import java.util.function.IntFunction;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

class GroupsTest {
  private static final int SIZE = 144_000;

  private static String[] labels(int length, IntFunction<String> label) {
    return IntStream.range(0, length).mapToObj(label).toArray(String[]::new);
  }

  @Test
  void groupedFitGivesDifferencesOverManyRows() throws IOException {
    var trial =
        Columns.of("y", range(60, i -> 2 * (i % 10) + 3 * (i / 10) + Math.sin(i)))
            .and("x", range(60, i -> i % 10))
            .and("arm", labels(60, i -> i % 2 == 0 ? "a" : "b"))
            .and("site", labels(60, i -> "s" + i / 10));
    double[] x = range(SIZE, i -> (double) i / SIZE);
    var unseen = List.of(5, 6, SIZE - 1);
    var table =
        Columns.of("x", x)
            .and("arm", labels(SIZE, i -> "a"))
            .and("site", labels(SIZE, i -> unseen.contains(i) ? "new" : "s0"));
    var baseline =
        Columns.of("x", new double[] {0})
            .and("arm", new String[] {"a"})
            .and("site", new String[] {"s0"});
    try (var server = Server.start(ANY_PORT)) {
      var client = server.client();
      Fit fit = client.fit(new FitSpec().formula("y ~ x * arm + (1 | site)").table(trial));
      assertEquals("(1 | site)", fit.components().get(0).getTerm());
      assertEquals(6, fit.components().get(0).getLevels());

      var spec = new PredictSpec().model(fit.model()).table(table);
      Prediction got = client.predict(spec.baseline(baseline));
      double[] slopes = fit.coefficients();
      double effect = fit.model().getGroups(0).getEffects(0);
      assertArrayEquals(
          range(SIZE, i -> slopes[0] * x[i] - (unseen.contains(i) ? effect : 0)),
          got.score(),
          1e-12);
      assertEquals(SIZE, got.scoreConfidence().lower().length);
      assertEquals(List.of(unseen), got.warnings().stream().map(Warning::getRowsList).toList());
      assertArrayEquals(new double[SIZE], client.predict(spec.baseline(table)).score());

      // These are more than a run of rows, and less than a message.
      int count = 110_000;
      var some = Columns.of("x", Arrays.copyOf(x, count));
      var pairs = client.predict(new PredictSpec().model(fit.model()).compare("arm").table(some));
      assertEquals(
          slopes[1] + slopes[2] * x[count - 1] / 2, pairs.comparisons().get(0).getEstimate(), 1e-9);
    }
  }
}
