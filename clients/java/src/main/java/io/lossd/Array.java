package io.lossd;

import com.google.protobuf.UnsafeByteOperations;
import io.lossd.v1.Dtype;
import io.lossd.v1.Tensor;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.time.Instant;
import java.util.Arrays;
import java.util.List;
import java.util.function.Consumer;

/** An immutable row-major array of numbers, of any shape. NaN is missing. */
public final class Array {
  private static final double SECONDS_A_DAY = 86_400;

  final Tensor tensor;

  Array(Tensor tensor) {
    this.tensor = tensor;
  }

  /** Copies numbers that travel as float64. */
  public static Array of(double... values) {
    return raw(
        Dtype.DTYPE_FLOAT64, values.length, Double.BYTES, out -> out.asDoubleBuffer().put(values));
  }

  /** Copies numbers that travel as float32. A loss's derivatives then come back as float32 too. */
  public static Array of(float[] values) {
    return raw(
        Dtype.DTYPE_FLOAT32, values.length, Float.BYTES, out -> out.asFloatBuffer().put(values));
  }

  /** Copies integers, such as classes. */
  public static Array of(int[] values) {
    return of(Arrays.stream(values).asLongStream().toArray());
  }

  /** Copies integers, such as ids. */
  public static Array of(long[] values) {
    return raw(Dtype.DTYPE_INT64, values.length, Long.BYTES, out -> out.asLongBuffer().put(values));
  }

  /** Copies a matrix from its rows. */
  public static Array of(double[][] rows) {
    int width = rows.length == 0 ? 0 : rows[0].length;
    for (int row = 0; row < rows.length; row++) {
      if (rows[row].length != width) {
        String problem = "has " + rows[row].length + " entries, but the first has " + width;
        throw LossdException.invalid("rows[" + row + "]", "SHAPE_MISMATCH", problem);
      }
    }
    return of(Arrays.stream(rows).flatMapToDouble(Arrays::stream).toArray())
        .reshape(rows.length, width);
  }

  /** Takes times as days since 1970, as lossd's other clients do. Null is missing. */
  public static Array of(Instant[] times) {
    return of(Arrays.stream(times).mapToDouble(Array::days).toArray());
  }

  private static double days(Instant time) {
    return time == null ? Double.NaN : days(time.getEpochSecond(), time.getNano());
  }

  static double days(long seconds, int nanoseconds) {
    return (seconds + nanoseconds / 1e9) / SECONDS_A_DAY;
  }

  private static Array raw(Dtype dtype, int count, int size, Consumer<ByteBuffer> fill) {
    var bytes = ByteBuffer.allocate(Math.multiplyExact(count, size)).order(ByteOrder.LITTLE_ENDIAN);
    fill.accept(bytes);
    // Nothing else holds the buffer, so it needs no copy.
    var data = UnsafeByteOperations.unsafeWrap(bytes.array());
    return new Array(Tensor.newBuilder().setDtype(dtype).addShape(count).setData(data).build());
  }

  /** Returns the same elements in another shape. */
  public Array reshape(int... shape) {
    long size = Arrays.stream(shape()).asLongStream().reduce(1, Math::multiplyExact);
    if (shape.length == 0
        || Arrays.stream(shape).asLongStream().reduce(1, Math::multiplyExact) != size) {
      throw LossdException.invalid("shape", "SHAPE_MISMATCH", "must hold " + size + " elements");
    }
    return new Array(
        tensor.toBuilder().clearShape().addAllShape(Arrays.stream(shape).boxed().toList()).build());
  }

  /** Returns the length of each axis. */
  public int[] shape() {
    return ints(tensor.getShapeList());
  }

  /** Returns the elements as float64. */
  public double[] toDoubles() {
    var bytes = tensor.getData().asReadOnlyByteBuffer().slice().order(ByteOrder.LITTLE_ENDIAN);
    var values = new double[bytes.limit() / (isFloat32() ? Float.BYTES : Double.BYTES)];
    switch (tensor.getDtype()) {
      case DTYPE_FLOAT32 -> Arrays.setAll(values, place -> bytes.getFloat(Float.BYTES * place));
      case DTYPE_INT64 -> Arrays.setAll(values, place -> bytes.getLong(Long.BYTES * place));
      case DTYPE_FLOAT64 -> bytes.asDoubleBuffer().get(values);
      default -> {
        return doubles(tensor.getValuesList());
      }
    }
    return values;
  }

  /** Returns the elements as float32, which rounds them unless {@link #isFloat32}. */
  public float[] toFloats() {
    double[] wide = toDoubles();
    var values = new float[wide.length];
    for (int place = 0; place < wide.length; place++) {
      values[place] = (float) wide[place];
    }
    return values;
  }

  /** Returns whether the elements are held as float32. */
  public boolean isFloat32() {
    return tensor.getDtype() == Dtype.DTYPE_FLOAT32;
  }

  static double[] doubles(List<Double> values) {
    return values.stream().mapToDouble(value -> value).toArray();
  }

  static int[] ints(List<Integer> values) {
    return values.stream().mapToInt(value -> value).toArray();
  }
}
