package io.lossd;

import static io.lossd.ScenarioTest.ANY_PORT;
import static io.lossd.ScenarioTest.assertRefused;
import static io.lossd.ScenarioTest.range;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.google.protobuf.Message;
import io.lossd.v1.BinaryCrossEntropy;
import io.lossd.v1.CrossEntropy;
import io.lossd.v1.Expression;
import io.lossd.v1.GroupLoss;
import io.lossd.v1.Hessian;
import io.lossd.v1.Hinge;
import io.lossd.v1.Huber;
import io.lossd.v1.ListwiseSoftmax;
import io.lossd.v1.LossServiceGrpc;
import io.lossd.v1.LovaszHinge;
import io.lossd.v1.Reduction;
import io.lossd.v1.SquaredHinge;
import java.io.IOException;
import java.util.Arrays;
import java.util.List;
import java.util.function.Function;
import java.util.stream.DoubleStream;
import java.util.stream.LongStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

class SplitTest {
  // A float64 array of this size is over a message, and its rows hold 12 elements.
  private static final int SIZE = 144_000;
  private static final int ROWS = 12_000;
  private static final Array WAVE = Array.of(range(SIZE, i -> 2 * Math.sin(i)));
  private static final Array LABELS = Array.of(range(SIZE, i -> i % 5 % 2));

  private static EvaluateSpec overRows(Message loss) {
    return new EvaluateSpec(loss)
        .prediction(WAVE.reshape(ROWS, 12))
        .target(LABELS.reshape(ROWS, 12));
  }

  private static Array ids(int length) {
    return Array.of(
        LongStream.range(0, length).map(i -> (1L << 60) + (length - i) / 9000).toArray());
  }

  /** The first parts have no weight. */
  private static Array late(int length) {
    return Array.of(range(length, i -> 2 * i / length * (i % 3)));
  }

  private static double[] numbers(Evaluation own) {
    return Stream.of(
            DoubleStream.of(own.loss(), own.totalWeight(), own.skipped()),
            own.groups().stream()
                .flatMapToDouble(group -> DoubleStream.of(group.getLoss(), group.getTotalWeight())),
            Stream.of(
                    own.losses(),
                    own.gradient(),
                    own.hessian(),
                    own.groupLosses(),
                    own.groupWeights())
                .flatMapToDouble(array -> Arrays.stream(array.toDoubles())))
        .flatMapToDouble(part -> part)
        .toArray();
  }

  @Test
  void splitEvaluationGivesWhatOneCallDoes() throws IOException {
    var huber = Huber.getDefaultInstance();
    double[] gaps = WAVE.toDoubles();
    gaps[5] = gaps[SIZE - 1] = Double.NaN;
    var pixels =
        CrossEntropy.newBuilder().addAllClassWeight(List.of(0.0, 1.0, 2.0)).setLabelSmoothing(0.1);
    var columns = BinaryCrossEntropy.newBuilder();
    Arrays.stream(late(12).toDoubles()).forEach(columns::addClassPositiveWeight);
    var cases =
        List.of(
            new EvaluateSpec(huber)
                .prediction(Array.of(new float[][] {WAVE.toFloats()}))
                .target(LABELS.reshape(1, SIZE))
                .hessian(Hessian.HESSIAN_DIAGONAL),
            overRows(huber)
                .prediction(Array.of(gaps).reshape(ROWS, 12))
                .weight(late(ROWS))
                .group(ids(SIZE))
                .skipMissing(),
            overRows(huber).group(ids(SIZE)).groupTensors().gradientScale(1e3),
            new EvaluateSpec(
                    Expression.newBuilder()
                        .setText("softplus(k * r)")
                        .putParameters("k", 2)
                        .build())
                .prediction(WAVE.reshape(1, SIZE))
                .target(LABELS.reshape(1, SIZE))
                .hessian(Hessian.HESSIAN_DIAGONAL),
            overRows(SquaredHinge.getDefaultInstance())
                .reduction(Reduction.REDUCTION_NONE)
                .hessian(Hessian.HESSIAN_BLOCK),
            new EvaluateSpec(pixels.build())
                .prediction(WAVE.reshape(ROWS, 3, 4))
                .target(late(4 * ROWS).reshape(ROWS, 4))
                .group(ids(4 * ROWS))
                .hessian(Hessian.HESSIAN_BLOCK),
            overRows(columns.build())
                .vector(WAVE.reshape(ROWS, 12))
                .reduction(Reduction.REDUCTION_SUM)
                .hessian(Hessian.HESSIAN_VECTOR_PRODUCT));
    Function<Evaluation, String> outline =
        own ->
            List.of(
                    own.losses(),
                    own.gradient(),
                    own.hessian(),
                    own.gradient().isFloat32(),
                    Arrays.toString(own.groupIds().toLongs()),
                    own.groups().stream().map(GroupLoss::getId).toList())
                .toString();
    try (var server = Server.start(ANY_PORT);
        var roomy = Server.start(ANY_PORT, "--max-message-mib=64")) {
      for (var spec : cases) {
        var split = server.client().evaluate(spec.gradient());
        var whole =
            new Evaluation(
                roomy.client().call(LossServiceGrpc.getEvaluateMethod(), spec.request.build()));
        assertEquals(outline.apply(whole), outline.apply(split));
        // A sum of n terms can be off by n roundings, and float32 results by a few of their own.
        double tolerance = whole.gradient().isFloat32() ? 4 * 0x1p-24 : SIZE * 0x1p-53;
        double[] want = numbers(whole);
        double[] got = numbers(split);
        double[] errors = range(got.length, i -> got[i] == want[i] ? 0 : got[i] / want[i] - 1);
        assertArrayEquals(
            new double[want.length], errors, tolerance, "case " + cases.indexOf(spec));
      }
    }
  }

  @Test
  void splitEvaluationIsRefusedInTheCallersTerms() throws IOException {
    var hinge = Hinge.getDefaultInstance();
    var negative = Array.of(range(ROWS, row -> row == 11_000 ? -1 : 1));
    var stray = Array.of(range(SIZE, i -> i == SIZE - 2 ? 7 : 1)).reshape(ROWS, 12);
    // No part has both 0 and -1.
    var mixed =
        overRows(hinge)
            .target(
                Array.of(range(SIZE, i -> i == SIZE - 2 ? -1 : i < 12 ? 0 : 1)).reshape(ROWS, 12));
    var list =
        new EvaluateSpec(ListwiseSoftmax.getDefaultInstance())
            .prediction(WAVE.reshape(1, SIZE))
            .target(LABELS.reshape(1, SIZE));
    try (var server = Server.start(ANY_PORT)) {
      var client = server.client();
      assertRefused(
          "INVALID_VALUE",
          "weight[11000]",
          () -> client.evaluate(overRows(hinge).weight(negative)));
      for (var spec :
          List.of(
              overRows(hinge).target(stray),
              overRows(LovaszHinge.getDefaultInstance()).target(stray),
              mixed)) {
        assertRefused("INVALID_VALUE", "target[11999][10]", () -> client.evaluate(spec));
      }
      assertEquals(
          SIZE - 12,
          client.evaluate(mixed.weight(Array.of(range(ROWS, Math::signum)))).totalWeight());
      assertRefused(
          "SHAPE_MISMATCH",
          "target",
          () -> client.evaluate(overRows(hinge).target(LABELS.reshape(12, ROWS))));
      var refusal = assertRefused("LIMIT_EXCEEDED", "prediction", () -> client.evaluate(list));
      assertTrue(refusal.getMessage().contains("listwise_softmax needs"));
    }
  }
}
