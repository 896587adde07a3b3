package io.lossd;

import static io.lossd.ScenarioTest.ANY_PORT;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.lossd.v1.BayesEstimator;
import io.lossd.v1.Family;
import java.io.IOException;
import org.junit.jupiter.api.Test;

class BayesTest {
  @Test
  void posteriorHasItsDrawsAndGivesCredibleIntervals() throws IOException {
    var bayes = BayesEstimator.newBuilder().setFamily(Family.FAMILY_PROBIT).setDraws(250).build();
    var target = Array.of(new double[] {1, 0, 0, 1, 0, 0, 0, 0});
    try (var server = Server.start(ANY_PORT)) {
      var client = server.client();
      Fit fit = client.fit(new FitSpec().target(target).estimator(bayes).diagnostics(true));
      assertArrayEquals(new int[] {4, 250, 1}, fit.draws().shape());
      var interval = client.predict(new PredictSpec().model(fit.model())).confidence();
      assertTrue(interval.lower()[0] < 0.25 && 0.25 < interval.upper()[0]);
    }
  }
}
