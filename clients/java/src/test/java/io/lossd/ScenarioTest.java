package io.lossd;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.grpc.Status;
import io.lossd.v1.Direction;
import io.lossd.v1.Hinge;
import io.lossd.v1.Huber;
import io.lossd.v1.QuantileEstimator;
import io.lossd.v1.SoftDtw;
import io.lossd.v1.WatchState;
import java.io.IOException;
import java.nio.file.Path;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executors;
import java.util.function.IntToDoubleFunction;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.function.Executable;
import org.junit.jupiter.api.io.TempDir;

class ScenarioTest {
  static final String ANY_PORT = "127.0.0.1:0";
  private static final int ROWS = 200_000;
  private static final double[] SLOPES = {2, -10};

  static double[] range(int length, IntToDoubleFunction value) {
    return IntStream.range(0, length).mapToDouble(value).toArray();
  }

  /** Several messages long, around 1 + 2x and 10 more at the site "a", which comes late. */
  private static Columns table(int missingRow) {
    var sites = new String[ROWS];
    Arrays.setAll(sites, row -> row < 150_000 ? "b" : "a");
    double[] y = range(ROWS, row -> (row < 150_000 ? 1 : 11) + 2 * (row % 100) + Math.sin(row));
    y[123_456] = 1e6;
    return Columns.of("y", y)
        .and("site", sites)
        .and("x", range(ROWS, row -> row == missingRow ? Double.NaN : row % 100));
  }

  private static FitSpec large() {
    return new FitSpec().formula("y ~ x + site").table(table(-1));
  }

  static LossdException assertRefused(String reason, String field, Executable call) {
    var failure = assertThrows(LossdException.class, call);
    assertEquals(List.of(reason, field), List.of(failure.reason(), failure.field()));
    return failure;
  }

  @Test
  void spikesAreFoundInFiveThousandSeries() throws IOException {
    var seconds = new Instant[60];
    Arrays.setAll(seconds, row -> Instant.ofEpochSecond(1_700_000_000 + row));
    var series = new ArrayList<FitSpec>();
    for (int id : IntStream.range(0, 5000).toArray()) {
      series.add(
          new FitSpec()
              .table(
                  Columns.of(
                      "y",
                      range(60, row -> row + Math.sin(id + row) + (row == id % 60 ? 30 : 0)))));
    }
    try (var server = Server.start(ANY_PORT)) {
      var fits =
          server
              .client()
              .fitBatch(
                  new FitSpec().formula("y ~ t").table(Columns.of("t", Array.of(seconds))), series);
      for (int id = 0; id < 5000; id++) {
        assertArrayEquals(new int[] {id % 60}, fits.get(id).get().outliers());
      }
      var next =
          new PredictSpec()
              .table(Columns.of("t", Array.of(new Instant[] {seconds[59].plusSeconds(1)})));
      var models = fits.stream().map(fit -> new PredictSpec().model(fit.get().model())).toList();
      var predictions = server.client().predictBatch(next, models);
      assertArrayEquals(
          range(5000, id -> 60), range(5000, id -> predictions.get(id).get().response()[0]), 0.5);
    }
  }

  @Test
  void fitLargerThanOneMessageIsSavedAndPredictsItsOwnRows(@TempDir Path folder)
      throws IOException {
    try (var server = Server.start(ANY_PORT)) {
      var client = server.client();
      var fit = client.fit(large().diagnostics());
      assertArrayEquals(SLOPES, fit.coefficients(), 0.01);
      assertArrayEquals(new int[] {123_456}, fit.outliers());
      Models.save(folder.resolve("model.json"), fit.model());
      var query = new PredictSpec().model(Models.load(folder.resolve("model.json")));
      assertArrayEquals(fit.fitted(), client.predict(query.table(table(-1))).response(), 1e-9);
      assertRefused(
          "INVALID_VALUE", "table[190000].x", () -> client.predict(query.table(table(190_000))));
      assertRefused("SHAPE_MISMATCH", "weight", () -> client.fit(large().weight(Array.of(1))));
    }
  }

  @Test
  void itemOfBatchFailsOrIsStreamedAlone() throws IOException {
    var common = new FitSpec().estimator(QuantileEstimator.newBuilder().setTau(0.3).build());
    var items =
        List.of(new FitSpec().target(Array.of(5, Double.NaN, 1, 2, 3, 4)), new FitSpec(), large());
    try (var server = Server.start(ANY_PORT)) {
      var fits = server.client().fitBatch(common.skipMissing().diagnostics(), items);
      assertArrayEquals(
          new double[] {3, Double.NaN, -1, 0, 1, 2}, fits.get(0).get().residuals(), 1e-9);
      assertRefused("MISSING_FIELD", "target", fits.get(1)::get);
      assertEquals(11 + Math.sin(-0.2 * Math.PI), fits.get(2).get().intercept(), 0.01);
    }
  }

  @Test
  void lossKeepsTheCallersPrecision() throws IOException {
    var huber = Huber.newBuilder().setDelta(1).build();
    var wide = new EvaluateSpec(huber).prediction(Array.of(1e9 + 0.5, 3)).target(Array.of(1e9, 0));
    var narrow =
        new EvaluateSpec(huber).prediction(Array.of(new float[] {0.5f, 3})).target(Array.of(0, 0));
    var wrong =
        new EvaluateSpec(Hinge.getDefaultInstance())
            .prediction(Array.of(0, 0))
            .target(Array.of(new int[] {1, 2}));
    try (var server = Server.start(ANY_PORT)) {
      var results = server.client().evaluateBatch(List.of(wide.gradient(), narrow.gradient()));
      assertEquals(1.3125, results.get(0).get().loss());
      assertArrayEquals(new double[] {0.25, 0.5}, results.get(0).get().gradient().toDoubles());
      assertArrayEquals(new float[] {0.25f, 0.5f}, results.get(1).get().gradient().toFloats());
      assertTrue(results.get(1).get().gradient().isFloat32());
      assertRefused("INVALID_VALUE", "target[1]", () -> server.client().evaluate(wrong));
    }
  }

  @Test
  void overloadedUploadsAllSucceed() throws Exception {
    var callers = Executors.newFixedThreadPool(6);
    try (var server = Server.start(ANY_PORT, "--memory-budget-mib=100")) {
      Callable<Fit> upload = () -> server.client().fit(large());
      for (var fit : callers.invokeAll(Collections.nCopies(6, upload))) {
        assertArrayEquals(SLOPES, fit.get().coefficients(), 0.01);
      }
      assertTrue(server.hasShed());
    } finally {
      callers.shutdown();
    }
  }

  @Test
  void callOutlastsRestart() throws Exception {
    try (var first = Server.start(ANY_PORT)) {
      first.client().fit(new FitSpec().target(Array.of(1, 2, 3)));
      first.kill();
      var fit = CompletableFuture.supplyAsync(() -> first.client().fit(large()));
      Thread.sleep(1000);
      try (var second = Server.start(first.address())) {
        assertArrayEquals(SLOPES, fit.get().coefficients(), 0.01, second.address());
      }
    }
  }

  @Test
  void deadlineEndsCall() throws IOException {
    var series = Array.of(new float[100_000]).reshape(1, 100_000);
    var endless = new EvaluateSpec(SoftDtw.getDefaultInstance()).prediction(series).target(series);
    try (var server = Server.start(ANY_PORT)) {
      var hasty = server.client().withTimeout(Duration.ofMillis(500));
      assertEquals(
          Status.Code.DEADLINE_EXCEEDED,
          assertThrows(LossdException.class, () -> hasty.evaluate(endless)).code());
    }
  }

  @Test
  void tokenTravelsOverTlsOrWithinTheMachine(@TempDir Path folder) throws Exception {
    assertEquals(0, new ProcessBuilder("../certify.sh", folder.toString()).start().waitFor());
    var builder = LossdClient.builder().authority(folder.resolve("cert.pem"));
    try (var server =
            Server.start(
                ANY_PORT,
                "--tls-cert=" + folder + "/cert.pem",
                "--tls-key=" + folder + "/key.pem",
                "--token-file=" + folder + "/token");
        var right = builder.address(server.address()).token("sesame").build();
        var wrong = builder.token("wrong").build()) {
      assertArrayEquals(SLOPES, right.fit(large()).coefficients(), 0.01);
      assertRefused("UNAUTHENTICATED", "", () -> wrong.fit(large()));
    }
    // This is refused before anything is dialled.
    assertRefused(
        "INVALID_VALUE",
        "token",
        LossdClient.builder().address("lossd.invalid:50051").token("sesame")::build);
  }

  @Test
  void hourlySeriesAreSmoothedAndForecast() throws IOException {
    IntToDoubleFunction truth = hour -> 50 + 10 * Math.sin(2 * Math.PI * hour / 24);
    var hours = new Instant[240];
    Arrays.setAll(hours, hour -> Instant.ofEpochSecond(1_700_000_000 + 3600 * hour));
    double[] values = range(240, hour -> truth.applyAsDouble(hour) + 0.3 * Math.sin(hour * hour));
    values[30] = Double.NaN;
    values[100] = 90;
    var common = new SmoothSpec().time(Array.of(hours)).season(Duration.ofDays(1)).horizon(2);
    var items =
        List.of(new SmoothSpec().series(Array.of(values)), new SmoothSpec().series(Array.of(1, 2)));
    try (var server = Server.start(ANY_PORT)) {
      var results = server.client().smoothBatch(common, items);
      var first = results.get(0).get();
      assertArrayEquals(new int[] {100}, first.outliers());
      assertArrayEquals(range(2, hour -> truth.applyAsDouble(240 + hour)), first.forecast(), 0.3);
      assertEquals(truth.applyAsDouble(30), first.fitted()[30], 0.3);
      assertRefused("SHAPE_MISMATCH", "time", results.get(1)::get);
      assertArrayEquals(
          first.fitted(), server.client().smooth(items.get(0).season(24)).fitted(), 1e-6);
    }
  }

  private static Instant hour(int hour) {
    return Instant.ofEpochMilli(1_700_000_000_123L + 3_600_000L * hour);
  }

  private static Array hours(int from, int to) {
    return Array.of(IntStream.range(from, to).mapToObj(ScenarioTest::hour).toArray(Instant[]::new));
  }

  private static double load(int hour) {
    return 50 + 10 * Math.sin(2 * Math.PI * hour / 24) + 0.3 * Math.sin(hour * hour);
  }

  @Test
  void seriesAreWatchedFromStoredStates() throws IOException {
    var day = Duration.ofDays(1);
    var history =
        new WatchSpec().series(Array.of(range(503, ScenarioTest::load))).time(hours(0, 503));
    try (var server = Server.start(ANY_PORT)) {
      var state = server.client().watch(history.season(day).state(null)).state();
      var fromBytes = WatchState.parseFrom(state.toByteArray());
      var fromJson = States.fromJson(States.toJson(state));
      var items =
          List.of(
              new WatchSpec().series(Array.of(load(503))).state(fromBytes),
              new WatchSpec().series(Array.of(0.0)).state(fromJson),
              new WatchSpec().series(Array.of(0.0)).state(state).direction(Direction.DIRECTION_UP),
              new WatchSpec().series(Array.of(0.0)).state(state.toBuilder().clearLearnt().build()));
      var common = new WatchSpec().time(hours(503, 504)).season(day);
      var results = server.client().watchBatch(common, items);
      Watched calm = results.get(0).get();
      assertArrayEquals(new int[0], calm.alarms());
      assertEquals(load(503), calm.expected()[0], 1.5);
      assertEquals(day, Days.toDuration(calm.seasons().get(0).getPeriod()));
      var event = results.get(1).get().events().get(0);
      assertEquals(hour(503), Days.toInstant(event.getStart()));
      assertEquals(Direction.DIRECTION_DOWN, event.getDirection());
      assertArrayEquals(new int[0], results.get(2).get().alarms());
      assertRefused("INVALID_VALUE", "state", results.get(3)::get);
    }
  }

  @Test
  void periodIsFoundUnlessNoneIsWanted() throws IOException {
    var spec =
        new SmoothSpec().series(Array.of(range(504, ScenarioTest::load))).time(hours(0, 504));
    try (var server = Server.start(ANY_PORT)) {
      var found = server.client().smooth(spec);
      assertEquals(
          List.of(Duration.ofDays(1)),
          found.seasons().stream().map(season -> Days.toDuration(season.getPeriod())).toList());
      assertEquals(504, found.transient_().length);
      assertTrue(found.power().isPresent());
      assertEquals(List.of(), server.client().smooth(spec.noSeasons()).seasons());
    }
  }
}
