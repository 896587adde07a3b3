package io.lossd;

import com.google.protobuf.ByteString;
import com.google.protobuf.Message;
import com.google.protobuf.UnsafeByteOperations;
import io.lossd.v1.EvaluateRequest;
import io.lossd.v1.EvaluateResponse;
import io.lossd.v1.Tensor;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;

/**
 * An evaluation's tensors, to be cut along their first axes: between the prediction's rows or, if
 * they are flat, between any two of its elements.
 */
final class Samples {
  final int count;
  private final boolean isFlat;
  private final List<Integer> shape;
  private final Map<String, Tensor> given = new TreeMap<>();
  private final Map<String, Tensor> arranged = new HashMap<>();

  /** Checks the shapes of the wholes, which the server will not see. */
  Samples(EvaluateRequest request, Traits loss) {
    isFlat = loss.isPointwise() && loss.classWeights() == 0;
    shape = request.getPrediction().getShapeList();
    count = isFlat ? size(shape) : shape.get(0);
    Rows.of(request).parts().forEach((name, part) -> given.put(name, (Tensor) part));
    given.forEach((name, tensor) -> arranged.put(name, arrange(name, tensor)));
  }

  private Tensor arrange(String name, Tensor tensor) {
    // These two may list the samples along one axis, even where a row holds several.
    boolean isList = name.equals("weight") || name.equals("group");
    var own = tensor.getShapeList();
    int length = own.get(0);
    if (!isFlat) {
      if (length == count || isList && length > 0 && length % count == 0) {
        return tensor;
      }
      throw LossdException.invalid(
          name, "SHAPE_MISMATCH", "has " + length + " rows, but prediction has " + count);
    }
    var flat = tensor.toBuilder().clearShape().addShape(count);
    if (sameShape(own, shape) || isList && sameShape(own, List.of(count))) {
      return flat.build();
    } else if (name.equals("weight") && sameShape(own, shape.subList(0, 1))) {
      return flat.setData(repeated(tensor.getData().toByteArray(), length, count / length)).build();
    }
    throw LossdException.invalid(
        name, "SHAPE_MISMATCH", "has shape " + own + ", but prediction has " + shape);
  }

  private static ByteString repeated(byte[] data, int length, int times) {
    int size = data.length / length;
    var copies = new byte[Math.multiplyExact(data.length, times)];
    for (int place = 0; place < length * times; place++) {
      System.arraycopy(data, place / times * size, copies, place * size, size);
    }
    return UnsafeByteOperations.unsafeWrap(copies);
  }

  /** Lets [n] match [n, 1], as the server does. */
  private static boolean sameShape(List<Integer> one, List<Integer> other) {
    return one.equals(other)
        || one.size() + other.size() == 3
            && one.get(0).equals(other.get(0))
            && size(one) == size(other);
  }

  static int size(List<Integer> shape) {
    return shape.stream().reduce(1, Math::multiplyExact);
  }

  Rows run(int first, int length) {
    var run = new HashMap<String, Message>();
    arranged.forEach(
        (name, tensor) -> {
          int each = tensor.getShape(0) / count;
          run.put(name, Rows.run(tensor, first * each, (first + length) * each));
        });
    return new Rows(run);
  }

  /** Returns where the caller has the entry at {@code index} of the run from {@code first}. */
  int[] place(String field, int first, int index) {
    if (!given.containsKey(field)) {
      return new int[] {index};
    }
    var own = given.get(field).getShapeList();
    return isFlat
        ? unravel((first + index) / (count / size(own)), own)
        : new int[] {first * (own.get(0) / count) + index};
  }

  /** Gives the prediction's shape to the results that came back flat. */
  EvaluateResponse reshaped(EvaluateResponse reply) {
    return Rows.withTensors(
        reply,
        own ->
            isFlat && own.getShapeCount() == 1
                ? own.toBuilder().clearShape().addAllShape(shape).build()
                : own);
  }

  private static int[] unravel(int place, List<Integer> shape) {
    var index = new int[shape.size()];
    for (int axis = index.length - 1; axis >= 0; place /= shape.get(axis--)) {
      index[axis] = place % shape.get(axis);
    }
    return index;
  }

  /** Refuses -1 beside 0 among the kept samples. The server cannot see that across runs. */
  static void refuseMixedLabels(EvaluateRequest request, Traits loss) {
    double[] target = new Array(request.getTarget()).toDoubles();
    if (Arrays.stream(target).noneMatch(label -> label == -1)) {
      return;
    }
    double[] prediction = new Array(request.getPrediction()).toDoubles();
    double[] weight = new Array(request.getWeight()).toDoubles();
    int count = loss.isPointwise() ? prediction.length : request.getPrediction().getShape(0);
    int width = target.length / count;
    double earlier = 1;
    for (int sample = 0; sample < count; sample++) {
      if (weight.length > 0 && weight[sample / (count / weight.length)] == 0
          || request.getSkipMissing()
              && (hasNan(prediction, sample, count) || hasNan(target, sample, count))) {
        continue;
      }
      for (int place = sample * width; place < (sample + 1) * width; place++) {
        double label = target[place];
        if (label < 1 && earlier < 1 && (label == -1) != (earlier == -1)) {
          String problem =
              "is %s; an earlier one is %s, and %s takes labels 0/1 or -1/+1, not a mix";
          throw LossdException.invalid(
              "target"
                  + LossdException.subscripts(unravel(place, request.getTarget().getShapeList())),
              "INVALID_VALUE",
              problem.formatted(label, earlier, loss.name()));
        }
        earlier = label < 1 ? label : earlier;
      }
    }
  }

  private static boolean hasNan(double[] values, int sample, int count) {
    int width = values.length / count;
    return Arrays.stream(values, sample * width, (sample + 1) * width).anyMatch(Double::isNaN);
  }
}
