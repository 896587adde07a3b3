package io.lossd;

import com.google.protobuf.Message;
import com.google.rpc.Status;
import io.grpc.MethodDescriptor;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Function;

/**
 * Sends many requests of one kind.
 *
 * @param many the method for a batch
 * @param empty its request, with nothing set
 * @param one the method for an item that does not fit a message
 */
record Batching<B extends Message, Q extends Message, R extends Message, T>(
    Caller caller,
    MethodDescriptor<B, ? extends Message> many,
    B empty,
    MethodDescriptor<Q, R> one,
    Function<R, T> convert) {
  /** It keeps a call short, so that little is lost when it must be sent again. */
  private static final int MOST_ITEMS = 500;

  /** The common rows count for each item in the server's work and reply, if only by this part. */
  private static final int COMMON_SHARE = 16;

  /**
   * Answers in order. A refusal of one item is its result, and any other failure ends the batch.
   */
  List<Result<T>> run(Q common, List<Q> items) {
    var results = new ArrayList<Result<T>>();
    long shared = common.getSerializedSize();
    while (results.size() < items.size()) {
      int first = results.size();
      int end = first;
      for (long bytes = shared; end < Math.min(items.size(), first + MOST_ITEMS); end++) {
        bytes += items.get(end).getSerializedSize();
        if (bytes > Rows.CHUNK_BYTES) {
          break;
        }
        bytes += shared / COMMON_SHARE;
      }
      results.addAll(
          end > first
              ? together(common, items.subList(first, end))
              : List.of(alone(Messages.withCommon(items.get(first), common))));
    }
    return results;
  }

  private List<Result<T>> together(Q common, List<Q> items) {
    var batch = empty.toBuilder().setField(Messages.field(empty, "requests"), items);
    if (Messages.field(empty, "common") != null) {
      batch.setField(Messages.field(empty, "common"), common);
    }
    Message reply = caller.unary(many, Messages.like(empty, batch));
    var outcomes = (List<?>) reply.getField(Messages.field(reply, "results"));
    return outcomes.stream().map(outcome -> resultOf((Message) outcome)).toList();
  }

  @SuppressWarnings("unchecked")
  private Result<T> resultOf(Message outcome) {
    var error = Messages.field(outcome, "error");
    return outcome.hasField(error)
        ? new Result<>(null, LossdException.of((Status) outcome.getField(error), null))
        : new Result<>(
            convert.apply((R) outcome.getField(Messages.field(outcome, "response"))), null);
  }

  private Result<T> alone(Q request) {
    try {
      return new Result<>(convert.apply(caller.send(one, request)), null);
    } catch (LossdException failure) {
      if (!failure.isOwnFault()) {
        throw failure;
      }
      return new Result<>(null, failure);
    }
  }
}
