package io.lossd;

import com.google.protobuf.Message;
import io.lossd.v1.Column;
import io.lossd.v1.SparseMatrix;
import io.lossd.v1.Table;
import io.lossd.v1.Tensor;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.function.UnaryOperator;

/** The tensors, the sparse matrix and the tables of a request, by the names of their fields. */
record Rows(Map<String, Message> parts) {
  /** It leaves room for settings within a mebibyte, the least limit that a server can have. */
  static final int CHUNK_BYTES = 768 << 10;

  /** Consecutive rows, and the number of the first. */
  record Chunk(int first, Rows rows) {}

  static Rows of(Message request) {
    var parts = new HashMap<String, Message>();
    for (var entry : request.getAllFields().entrySet()) {
      if (entry.getValue() instanceof Tensor
          || entry.getValue() instanceof SparseMatrix
          || entry.getValue() instanceof Table) {
        parts.put(entry.getKey().getName(), (Message) entry.getValue());
      }
    }
    return new Rows(parts);
  }

  Rows without(String name) {
    var others = new HashMap<>(parts);
    others.remove(name);
    return new Rows(others);
  }

  <M extends Message> M removeFrom(M request) {
    var builder = request.toBuilder();
    parts.keySet().forEach(name -> builder.clearField(Messages.field(request, name)));
    return Messages.like(request, builder);
  }

  <M extends Message> M addTo(M request) {
    var builder = request.toBuilder();
    parts.forEach((name, part) -> builder.setField(Messages.field(request, name), part));
    return Messages.like(request, builder);
  }

  static <M extends Message> M withTensors(M message, UnaryOperator<Tensor> change) {
    var own = of(message);
    own.parts.replaceAll((name, part) -> change.apply((Tensor) part));
    return own.addTo(message);
  }

  /**
   * Returns the first of the replies to runs of rows, with the others' rows added to its tensors.
   */
  static <M extends Message> M joined(List<M> replies) {
    M first = replies.get(0);
    var whole = first.toBuilder();
    if (whole instanceof Tensor.Builder tensor) {
      for (M reply : replies.subList(1, replies.size())) {
        var part = (Tensor) reply;
        tensor
            .setShape(0, tensor.getShape(0) + part.getShape(0))
            .setData(tensor.getData().concat(part.getData()))
            .addAllValues(part.getValuesList());
      }
    } else {
      for (var entry : first.getAllFields().entrySet()) {
        if (entry.getValue() instanceof Message) {
          whole.setField(
              entry.getKey(),
              joined(
                  replies.stream()
                      .map(reply -> (Message) reply.getField(entry.getKey()))
                      .toList()));
        }
      }
    }
    return Messages.like(first, whole);
  }

  long bytes() {
    return parts.values().stream().mapToLong(Rows::bytes).sum();
  }

  /** Array by array, as the size of a whole table or matrix may overflow. */
  private static long bytes(Message part) {
    if (part instanceof Table table) {
      return table.getColumnsList().stream().mapToLong(Message::getSerializedSize).sum();
    }
    return part instanceof SparseMatrix ? of(part).bytes() : part.getSerializedSize();
  }

  /** Returns the length of a tensor's first axis, or 0 if it is unset. */
  static int length(Tensor tensor) {
    return tensor.getShapeCount() == 0 ? 0 : tensor.getShape(0);
  }

  /** Returns how many rows there are, which every part must agree on. */
  int count() {
    var lengths = new TreeMap<String, Integer>();
    for (var entry : parts.entrySet()) {
      if (entry.getValue() instanceof Table table) {
        table
            .getColumnsList()
            .forEach(
                own ->
                    lengths.put(
                        entry.getKey() + "." + own.getName(),
                        own.hasNumbers()
                            ? own.getNumbers().getShape(0)
                            : own.getLabels().getValuesCount()));
      } else if (entry.getValue() instanceof SparseMatrix matrix) {
        lengths.put(entry.getKey(), SparseRows.count(matrix));
      } else {
        lengths.put(entry.getKey(), length((Tensor) entry.getValue()));
      }
    }
    var first = lengths.firstEntry();
    for (var own : lengths.entrySet()) {
      if (!own.getValue().equals(first.getValue())) {
        String problem =
            "has " + own.getValue() + " rows, but " + first.getKey() + " has " + first.getValue();
        throw LossdException.invalid(own.getKey(), "SHAPE_MISMATCH", problem);
      }
    }
    return first.getValue();
  }

  /** Returns runs of rows that each fit in {@code limit} bytes. They copy no numbers. */
  List<Chunk> chunks(int limit) {
    if (bytes() <= limit) {
      return List.of(new Chunk(0, this));
    }
    var chunks = new ArrayList<Chunk>();
    int count = count();
    // No row takes less than a byte.
    for (int first = 0, length = limit; first < count; ) {
      length = Math.min(length, count - first);
      Rows run = run(first, first + length);
      while (run.bytes() > limit && length > 1) {
        length = (int) Math.max(1, (long) length * limit / run.bytes());
        run = run(first, first + length);
      }
      chunks.add(new Chunk(first, run));
      first += length;
      // The next rows may be shorter than those that shrank a run.
      length = (int) Math.max(length, (long) length * limit / run.bytes());
    }
    return chunks;
  }

  private Rows run(int from, int to) {
    var run = new HashMap<>(parts);
    run.replaceAll(
        (name, part) -> {
          if (part instanceof SparseMatrix matrix) {
            return SparseRows.run(matrix, from, to);
          }
          return part instanceof Table table ? run(table, from, to) : run((Tensor) part, from, to);
        });
    return new Rows(run);
  }

  private static Table run(Table table, int from, int to) {
    var run = Table.newBuilder();
    for (Column column : table.getColumnsList()) {
      var own = run.addColumnsBuilder().setName(column.getName());
      if (column.hasNumbers()) {
        own.setNumbers(run(column.getNumbers(), from, to));
      } else {
        own.getLabelsBuilder().addAllValues(column.getLabels().getValuesList().subList(from, to));
      }
    }
    return run.build();
  }

  static Tensor run(Tensor tensor, int from, int to) {
    if (length(tensor) == 0) {
      return tensor;
    }
    int stride = tensor.getData().size() / tensor.getShape(0);
    var data = tensor.getData().substring(from * stride, to * stride);
    return tensor.toBuilder().setShape(0, to - from).setData(data).build();
  }
}
