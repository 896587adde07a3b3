package io.lossd;

import io.lossd.v1.Column;
import io.lossd.v1.Labels;
import io.lossd.v1.Table;
import java.util.Arrays;
import java.util.Objects;

/** An immutable table of named columns, for a formula. */
public final class Columns {
  final Table table;

  private Columns(Table table) {
    this.table = table;
  }

  /** Returns a table of one column of numbers. */
  public static Columns of(String name, double[] numbers) {
    return of(name, Array.of(numbers));
  }

  /** Returns a table of one column of integers, such as ids. */
  public static Columns of(String name, long[] integers) {
    return of(name, Array.of(integers));
  }

  /** Returns a table of one column of numbers or times. */
  public static Columns of(String name, Array numbers) {
    return new Columns(Table.getDefaultInstance()).and(name, numbers);
  }

  /** Returns a table of one column of labels. */
  public static Columns of(String name, String[] labels) {
    return new Columns(Table.getDefaultInstance()).and(name, labels);
  }

  /** Returns this table with one more column of numbers. */
  public Columns and(String name, double[] numbers) {
    return and(name, Array.of(numbers));
  }

  /** Returns this table with one more column of integers, such as ids. */
  public Columns and(String name, long[] integers) {
    return and(name, Array.of(integers));
  }

  /** Returns this table with one more column of numbers or times. */
  public Columns and(String name, Array numbers) {
    return and(Column.newBuilder().setName(name).setNumbers(numbers.tensor));
  }

  /** Returns this table with one more column of labels. A null or empty one is missing. */
  public Columns and(String name, String[] labels) {
    var values = Arrays.stream(labels).map(label -> Objects.requireNonNullElse(label, "")).toList();
    return and(
        Column.newBuilder().setName(name).setLabels(Labels.newBuilder().addAllValues(values)));
  }

  private Columns and(Column.Builder column) {
    return new Columns(table.toBuilder().addColumns(column).build());
  }
}
