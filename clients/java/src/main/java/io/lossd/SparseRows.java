package io.lossd;

import io.lossd.v1.SparseMatrix;
import java.util.Arrays;

/** Cutting a sparse matrix into runs of rows. */
final class SparseRows {
  private static final String FIELD = "sparse_features";

  private SparseRows() {}

  /**
   * Returns the number of rows. The server sees only runs of them, so what they are cut by is
   * checked here.
   */
  static int count(SparseMatrix matrix) {
    if (matrix.getShapeCount() != 2 || matrix.getShape(0) < 0) {
      throw mismatch(
          "shape",
          "is " + matrix.getShapeList() + "; it must be the number of rows, and of columns");
    }
    int count = matrix.getShape(0);
    double[] starts = new Array(matrix.getRowStarts()).toDoubles();
    if (starts.length - 1 != count) {
      throw mismatch(
          "row_starts", "has " + starts.length + " elements; " + count + " rows need one more");
    }
    int entries = Rows.length(matrix.getColumns());
    int values = Rows.length(matrix.getValues());
    if (values != entries) {
      throw mismatch("values", "has " + values + " entries, but columns has " + entries);
    }
    checkStarts(starts, entries);
    return count;
  }

  private static void checkStarts(double[] starts, int entries) {
    for (int row = 0; row < starts.length; row++) {
      double start = starts[row];
      boolean isInOrder = row == 0 ? start == 0 : start >= starts[row - 1];
      boolean isWithin = row == starts.length - 1 ? start == entries : start <= entries;
      if (start != Math.rint(start) || !isInOrder || !isWithin) {
        throw LossdException.invalid(
            FIELD + ".row_starts[" + row + "]",
            "INVALID_VALUE",
            "is "
                + start
                + "; they must be whole, go from 0 to the "
                + entries
                + " entries, and not fall");
      }
    }
  }

  private static LossdException mismatch(String part, String problem) {
    return LossdException.invalid(FIELD + "." + part, "SHAPE_MISMATCH", problem);
  }

  /** Returns some rows of a matrix that {@link #count} has passed. It copies no entries. */
  static SparseMatrix run(SparseMatrix matrix, int from, int to) {
    long[] starts = starts(matrix, from, to);
    int first = (int) starts[0];
    int end = (int) starts[to - from];
    return matrix.toBuilder()
        .setShape(0, to - from)
        .setRowStarts(Array.of(Arrays.stream(starts).map(start -> start - first).toArray()).tensor)
        .setColumns(Rows.run(matrix.getColumns(), first, end))
        .setValues(Rows.run(matrix.getValues(), first, end))
        .build();
  }

  /** Returns the caller's own index for one in the run that begins at the row {@code first}. */
  static int placeInWhole(SparseMatrix matrix, int first, String field, int index) {
    boolean isEntry = field.equals(FIELD + ".columns") || field.equals(FIELD + ".values");
    // A matrix that was not cut was not checked, so its starts are not read.
    return index + (isEntry && first > 0 ? (int) starts(matrix, first, first)[0] : first);
  }

  private static long[] starts(SparseMatrix matrix, int from, int to) {
    return new Array(Rows.run(matrix.getRowStarts(), from, to + 1)).toLongs();
  }
}
