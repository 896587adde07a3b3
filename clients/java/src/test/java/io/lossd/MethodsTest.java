package io.lossd;

import static io.lossd.ScenarioTest.ANY_PORT;
import static io.lossd.ScenarioTest.range;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.google.protobuf.Descriptors.MethodDescriptor;
import io.lossd.v1.FitServiceProto;
import io.lossd.v1.Huber;
import io.lossd.v1.LossServiceProto;
import io.lossd.v1.Model;
import io.lossd.v1.StructureServiceProto;
import io.lossd.v1.Tensor;
import java.io.IOException;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.lang.reflect.ParameterizedType;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.temporal.ChronoUnit;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class MethodsTest {
  /** Within delta the loss is r^2 / 2. */
  private static final Huber SQUARE = Huber.newBuilder().setDelta(100).build();

  private static EvaluateSpec pair() {
    return new EvaluateSpec(SQUARE).prediction(Array.of(3, 5)).target(Array.of(1, 1));
  }

  private static void assertNative(Class<?> type) {
    for (Method member : type.getMethods()) {
      assertFalse(member.toGenericString().contains(Tensor.class.getName()), member::toString);
    }
  }

  /** Calls the method with empty requests, and returns the refusal if there is one. */
  private static LossdException refusalOf(LossdClient client, Method method) throws Exception {
    var arguments = new ArrayList<>();
    for (var parameter : method.getGenericParameterTypes()) {
      var type =
          (Class<?>)
              (parameter instanceof ParameterizedType list
                  ? list.getActualTypeArguments()[0]
                  : parameter);
      assertNative(type);
      Object spec = type.getConstructor().newInstance();
      arguments.add(type == parameter ? spec : List.of(spec));
    }
    assertNative(method.getReturnType());
    try {
      Object reply = method.invoke(client, arguments.toArray());
      return reply instanceof List<?> results
          ? ((Result<?>) results.get(0)).error().orElse(null)
          : null;
    } catch (InvocationTargetException failure) {
      return (LossdException) failure.getCause();
    }
  }

  @Test
  void everyUnaryMethodHasNativeArraysAndReachesTheServer() throws Exception {
    List<MethodDescriptor> unary =
        Stream.of(
                LossServiceProto.getDescriptor(),
                FitServiceProto.getDescriptor(),
                StructureServiceProto.getDescriptor())
            .flatMap(file -> file.getServices().stream())
            .flatMap(service -> service.getMethods().stream())
            .filter(rpc -> !rpc.isClientStreaming() && !rpc.isServerStreaming())
            .toList();
    try (var server = Server.start(ANY_PORT)) {
      for (var rpc : unary) {
        var method =
            Arrays.stream(LossdClient.class.getMethods())
                .filter(own -> own.getName().equalsIgnoreCase(rpc.getName()))
                .findAny()
                .orElseThrow();
        var refusal = refusalOf(server.client(), method);
        // The request is empty, so the server says what it lacks.
        assertEquals(
            !rpc.getInputType().getFields().isEmpty(),
            refusal != null && !refusal.field().isEmpty(),
            rpc.getName());
      }
      assertEquals("squared_error", server.client().listLosses().losses().get(0).getName());
    }
  }

  @Test
  void methodsGiveWhatCanBeWorkedOutByHand() throws IOException {
    try (var server = Server.start(ANY_PORT)) {
      var client = server.client();
      var boost =
          client.boost(new BoostSpec(SQUARE).prediction(Array.of(3, 5)).target(Array.of(1, 1)));
      assertArrayEquals(new double[] {2, 4}, boost.gradient().toDoubles(), 1e-12);
      var proximal =
          client.proximal(new ProximalSpec(SQUARE).point(Array.of(4)).target(Array.of(2)).step(1));
      assertArrayEquals(new double[] {3}, proximal.point().toDoubles(), 1e-9);
      var line =
          new LinearObjectiveSpec(SQUARE)
              .features(Array.of(new int[][] {{1}, {2}}))
              .target(Array.of(1, 1))
              .model(Model.newBuilder().addCoefficients(1).build());
      assertArrayEquals(
          new double[][] {{2, 3}, {3, 5}}, client.linearObjective(line).hessian().toRows());
      var average =
          client.barycenter(new BarycenterSpec().series(Array.of(1), Array.of(3.0)).gamma(1));
      assertArrayEquals(new double[] {2}, average.barycenter().toDoubles(), 1e-6);
      // A prior and a sensor of equal variance meet half way, and the state then moves on.
      var model = new FilterSpec().states("x").transition("x + 3").observation("x");
      model.processCovariance("1").observationCovariance("1").initialMean(0).initialCovariance(1);
      var track = client.filter(model.series(Array.of(4, Double.NaN)));
      assertArrayEquals(new double[] {2, 5}, track.states().toDoubles(), 1e-12);
      var points = Array.of(new double[][] {{1, 3}, {3, 3}, {2, 2}, {2, 400}});
      var cloud = client.center(new CenterSpec().data(points).geometricMedian());
      assertArrayEquals(new double[] {1, 1, 1, 397}, cloud.distances().toDoubles(), 1e-6);
      assertTrue(cloud.outlierThreshold().isEmpty() && cloud.covariance().toRows().length == 0);
      // Under so large a penalty, only the median is left.
      var cells =
          new CompleteSpec()
              .shape(2, 2)
              .rows(Array.of(0, 0, 1))
              .columns(Array.of(0, 1, 0))
              .values(Array.of(1, 2, 7));
      var matrix =
          client.complete(
              cells.queryRows(Array.of(1)).queryColumns(Array.of(1)).penalty(1e6).delta(1));
      assertArrayEquals(new double[] {2}, matrix.predictions().toDoubles(), 1e-9);

      var values = Array.of(range(40, row -> row));
      var validation =
          new CrossValidationSpec().penalties(1, 1e-9).fold(Array.of(range(40, row -> row % 4)));
      var fit =
          client.fit(
              new FitSpec()
                  .features(values.reshape(40, 1))
                  .target(values)
                  .estimator(new PenalizedEstimatorSpec(SQUARE).crossValidation(validation)));
      assertArrayEquals(new double[] {1}, fit.path().coefficients().toRows()[1], 1e-6);
    }
  }

  @Test
  void idsKeepAllTheirBits() throws IOException {
    long id = (1L << 53) + 1;
    assertArrayEquals(new long[] {id}, Array.of(id).toLongs());
    try (var server = Server.start(ANY_PORT)) {
      assertEquals(
          id, server.client().evaluate(pair().group(Array.of(id - 1, id))).groups().get(1).getId());
    }
  }

  @Test
  void unknownDtypeIsRefused() {
    var tensor = Tensor.newBuilder().setDtypeValue(99).build();
    assertTrue(
        assertThrows(LossdException.class, () -> new Array(tensor)).getMessage().contains("99"));
  }

  @Test
  void unixSocketIsReachedUnderTheLongestTimeout(@TempDir Path folder) throws IOException {
    Path socket = folder.resolve("socket");
    try (var server = Server.start("unix:" + socket)) {
      assertEquals(
          5, server.client().withTimeout(ChronoUnit.FOREVER.getDuration()).evaluate(pair()).loss());
      for (String address :
          List.of("unix://" + socket, "unix:" + Path.of("").toAbsolutePath().relativize(socket))) {
        try (var client = LossdClient.builder().address(address).build()) {
          assertEquals(5, client.evaluate(pair()).loss());
        }
      }
    }
  }

  @Test
  void manualsProgramPrintsWhatItSays(@TempDir Path folder) throws Exception {
    String manual = Files.readString(Path.of("../../docs/clients.md"));
    Path source =
        Files.writeString(
            folder.resolve("Main.java"), manual.split("```java\n")[1].split("```")[0]);
    String java = Path.of(System.getProperty("java.home"), "bin", "java").toString();
    var program =
        new ProcessBuilder(
            java,
            "-Duser.language=en",
            "-cp",
            System.getProperty("java.class.path"),
            source.toString());
    try (var server = Server.start("unix:" + folder.resolve("socket"))) {
      program.redirectErrorStream(true).environment().put("LOSSD_SERVER", server.address());
      assertEquals(
          manual.split("```text\n")[1].split("```")[0],
          new String(program.start().getInputStream().readAllBytes()));
    }
  }
}
