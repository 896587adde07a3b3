package io.lossd;

import com.google.protobuf.Message;
import java.util.ArrayList;
import java.util.List;

/** A kind of request that can be sent many at a time, for one call. */
interface Batchable<M extends Message, T> {
  /** It keeps a call short, so that little is lost when it must be sent again. */
  int MOST_ITEMS = 500;

  /** The common rows count for each item in the server's work and reply, if only by this part. */
  int COMMON_SHARE = 16;

  /** Answers items that fit one message. */
  List<Result<T>> together(M common, List<M> items);

  /** Answers one item of any size. */
  T alone(M request);

  /**
   * Answers in order. A refusal of one item is its result, and any other failure ends the batch.
   */
  default List<Result<T>> batch(M common, List<M> items) {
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
              : List.of(tryAlone(Messages.withCommon(items.get(first), common))));
    }
    return results;
  }

  private Result<T> tryAlone(M request) {
    try {
      return new Result<>(alone(request), null);
    } catch (LossdException failure) {
      if (!failure.isOwnFault()) {
        throw failure;
      }
      return new Result<>(null, failure);
    }
  }
}
