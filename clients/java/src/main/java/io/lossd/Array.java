package io.lossd;

import com.google.protobuf.UnsafeByteOperations;
import io.grpc.Status;
import io.lossd.v1.Dtype;
import io.lossd.v1.Tensor;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.time.Instant;
import java.util.Arrays;
import java.util.EnumSet;
import java.util.List;
import java.util.Set;
import java.util.function.Consumer;
import java.util.function.IntToDoubleFunction;
import java.util.stream.IntStream;

/** An immutable row-major array of numbers, of any shape. NaN is missing. */
public final class Array {
  private static final Set<Dtype> READABLE =
      EnumSet.of(
          Dtype.DTYPE_UNSPECIFIED,
          Dtype.DTYPE_FLOAT32,
          Dtype.DTYPE_FLOAT64,
          Dtype.DTYPE_INT32,
          Dtype.DTYPE_INT64,
          Dtype.DTYPE_UINT8);

  final Tensor tensor;

  Array(Tensor tensor) {
    if (!READABLE.contains(tensor.getDtype())) {
      Object dtype =
          tensor.getDtype() == Dtype.UNRECOGNIZED ? tensor.getDtypeValue() : tensor.getDtype();
      throw LossdException.local(
          Status.Code.UNIMPLEMENTED,
          "dtype",
          "",
          "of a tensor is " + dtype + ", which this client cannot read");
    }
    if (tensor.getColumnMajor()) {
      throw LossdException.local(
          Status.Code.UNIMPLEMENTED, "column_major", "", "is set, which this client cannot read");
    }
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
  public static Array of(long... values) {
    return raw(Dtype.DTYPE_INT64, values.length, Long.BYTES, out -> out.asLongBuffer().put(values));
  }

  /** Copies labels, as 0 and 1. */
  public static Array of(boolean[] values) {
    return raw(
        Dtype.DTYPE_UINT8,
        values.length,
        1,
        out ->
            IntStream.range(0, values.length)
                .forEach(place -> out.put((byte) (values[place] ? 1 : 0))));
  }

  /** Copies a matrix from its rows. */
  public static Array of(double[][] rows) {
    return stacked(Arrays.stream(rows).map(Array::of).toList());
  }

  /** Copies a matrix from its rows. */
  public static Array of(float[][] rows) {
    return stacked(Arrays.stream(rows).map(Array::of).toList());
  }

  /** Copies a matrix from its rows. */
  public static Array of(int[][] rows) {
    return stacked(Arrays.stream(rows).map(Array::of).toList());
  }

  /** Copies a matrix from its rows. */
  public static Array of(long[][] rows) {
    return stacked(Arrays.stream(rows).map(Array::of).toList());
  }

  /** Takes times as days since 1970, as lossd's other clients do. Null is missing. */
  public static Array of(Instant[] times) {
    return of(Arrays.stream(times).mapToDouble(Array::days).toArray());
  }

  private static Array stacked(List<Array> rows) {
    if (rows.isEmpty()) {
      return of(new double[0]).reshape(0, 0);
    }
    Tensor first = rows.get(0).tensor;
    for (int row = 0; row < rows.size(); row++) {
      int width = rows.get(row).tensor.getShape(0);
      if (width != first.getShape(0)) {
        String problem = "has " + width + " entries, but the first has " + first.getShape(0);
        throw LossdException.invalid("rows[" + row + "]", "SHAPE_MISMATCH", problem);
      }
    }
    var whole =
        raw(
            first.getDtype(),
            rows.size(),
            first.getData().size(),
            out -> rows.forEach(row -> row.tensor.getData().copyTo(out)));
    return new Array(whole.tensor.toBuilder().addShape(first.getShape(0)).build());
  }

  private static double days(Instant time) {
    return time == null ? Double.NaN : Days.of(time.getEpochSecond(), time.getNano());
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
    return tensor.getShapeList().stream().mapToInt(axis -> axis).toArray();
  }

  /** Returns the elements as float64. */
  public double[] toDoubles() {
    var bytes = bytes();
    return switch (tensor.getDtype()) {
      case DTYPE_FLOAT64 -> filled(bytes.limit() / Double.BYTES, place -> bytes.getDouble());
      case DTYPE_FLOAT32 -> filled(bytes.limit() / Float.BYTES, place -> bytes.getFloat());
      case DTYPE_INT64 -> filled(bytes.limit() / Long.BYTES, place -> bytes.getLong());
      case DTYPE_INT32 -> filled(bytes.limit() / Integer.BYTES, place -> bytes.getInt());
      case DTYPE_UINT8 -> filled(bytes.limit(), place -> Byte.toUnsignedInt(bytes.get()));
      default -> filled(tensor.getValuesCount(), tensor::getValues);
    };
  }

  /** Returns the elements as integers. It drops any fractions. */
  public long[] toLongs() {
    if (tensor.getDtype() != Dtype.DTYPE_INT64) {
      return Arrays.stream(toDoubles()).mapToLong(value -> (long) value).toArray();
    }
    var values = new long[tensor.getData().size() / Long.BYTES];
    bytes().asLongBuffer().get(values);
    return values;
  }

  /** Returns the elements as float64, with an array for each index of the first axis. */
  public double[][] toRows() {
    double[] values = toDoubles();
    var rows = new double[tensor.getShapeCount() == 0 ? values.length : tensor.getShape(0)][];
    int width = values.length / Math.max(1, rows.length);
    Arrays.setAll(rows, row -> Arrays.copyOfRange(values, row * width, (row + 1) * width));
    return rows;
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

  @Override
  public String toString() {
    return "Array" + tensor.getShapeList();
  }

  Array times(double factor) {
    double[] values = toDoubles();
    Arrays.setAll(values, place -> factor * values[place]);
    var product = of(values);
    return (isFloat32() ? of(product.toFloats()) : product).reshape(shape());
  }

  private ByteBuffer bytes() {
    return tensor.getData().asReadOnlyByteBuffer().slice().order(ByteOrder.LITTLE_ENDIAN);
  }

  private static double[] filled(int length, IntToDoubleFunction element) {
    var values = new double[length];
    Arrays.setAll(values, element);
    return values;
  }
}
