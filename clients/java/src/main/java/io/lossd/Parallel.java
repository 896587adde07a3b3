package io.lossd;

import io.grpc.Context;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.function.IntFunction;

/** Makes the calls of a split request a few at a time. */
final class Parallel {
  /** So many calls keep the network and several of the server's threads or replicas busy. */
  private static final int IN_FLIGHT = 4;

  private Parallel() {}

  /** Does {@code count} pieces of work. It stops at the first, in order, that fails. */
  static <T> List<T> inOrder(int count, IntFunction<T> work) {
    var threads = Executors.newFixedThreadPool(IN_FLIGHT);
    try {
      var started = new ArrayList<Future<T>>();
      for (int place = 0; place < count; place++) {
        int own = place;
        started.add(threads.submit(Context.current().wrap(() -> work.apply(own))));
      }
      var values = new ArrayList<T>();
      for (var value : started) {
        values.add(value.get());
      }
      return values;
    } catch (InterruptedException interruption) {
      throw LossdException.interrupted();
    } catch (ExecutionException failure) {
      if (failure.getCause() instanceof Error error) {
        throw error;
      }
      throw (RuntimeException) failure.getCause();
    } finally {
      threads.shutdownNow();
    }
  }
}
