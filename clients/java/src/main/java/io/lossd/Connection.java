package io.lossd;

import io.grpc.CallOptions;
import io.grpc.Deadline;
import io.grpc.ManagedChannel;
import io.grpc.MethodDescriptor;
import io.grpc.Status;
import io.grpc.StatusException;
import io.grpc.StatusRuntimeException;
import io.grpc.stub.ClientCalls;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;

/** A channel whose calls are tried again while the server is overloaded or away. */
final class Connection {
  // A server that has never answered is probably not there. One that has is probably being
  // replaced, and its attempts outlast a cluster's DNS cache.
  private static final int CONNECTION_ATTEMPTS = 5;
  private static final int RECONNECTION_ATTEMPTS = 30;
  private static final Duration UNREACHABLE_DELAY = Duration.ofMillis(100);
  // Each wait is this much longer than the last, up to so many times the first.
  private static final double GROWTH = 1.5;
  private static final double MOST_GROWTH = 20;

  /** How long to wait for the channel's threads, which fail if their class loader closes first. */
  private static final int CLOSING_SECONDS = 5;

  final ManagedChannel channel;
  private final Runnable release;
  private final boolean retries;
  private volatile boolean hasAnswered;

  private interface Attempt<T> {
    T run(CallOptions options) throws StatusException, InterruptedException;
  }

  Connection(ManagedChannel channel, Runnable release, boolean retries) {
    this.channel = channel;
    this.release = release;
    this.retries = retries;
  }

  void close() {
    try {
      channel.shutdownNow().awaitTermination(CLOSING_SECONDS, TimeUnit.SECONDS);
    } catch (InterruptedException interrupted) {
      Thread.currentThread().interrupt();
    } finally {
      release.run();
    }
  }

  <Q, R> R unary(MethodDescriptor<Q, R> method, Q request, Deadline deadline) {
    return retrying(
        deadline, options -> ClientCalls.blockingUnaryCall(channel, method, options, request));
  }

  /** Streams the {@code requests}, and returns the last reply. */
  <Q, R> R upload(MethodDescriptor<Q, R> method, List<Q> requests, Deadline deadline) {
    return retrying(deadline, options -> uploadOnce(method, requests, options));
  }

  private <Q, R> R uploadOnce(MethodDescriptor<Q, R> method, List<Q> requests, CallOptions options)
      throws StatusException, InterruptedException {
    var call = ClientCalls.blockingBidiStreamingCall(channel, method, options);
    try {
      for (Q request : requests) {
        if (!call.write(request)) {
          break;
        }
      }
      call.halfClose();
      R last = null;
      while (call.hasNext()) {
        last = call.read();
      }
      return last;
    } finally {
      call.cancel("the caller has left", null);
    }
  }

  /** No call has side effects, so an overloaded server is tried until the deadline. */
  private <T> T retrying(Deadline deadline, Attempt<T> attempt) {
    int unreachable = 0;
    try {
      for (double stretch = 1; ; stretch = Math.min(stretch * GROWTH, MOST_GROWTH)) {
        LossdException failure;
        try {
          T reply = attempt.run(CallOptions.DEFAULT.withDeadline(deadline));
          hasAnswered = true;
          return reply;
        } catch (StatusException | StatusRuntimeException status) {
          failure = LossdException.ofCall(status);
        }
        int attempts = hasAnswered ? RECONNECTION_ATTEMPTS : CONNECTION_ATTEMPTS;
        boolean isAway = failure.code() == Status.Code.UNAVAILABLE && ++unreachable < attempts;
        Duration least = isAway ? UNREACHABLE_DELAY : failure.retryAfter();
        // Never sooner than asked, and spread out so that refused callers do not return together.
        long delay =
            (long) (least.toNanos() * stretch * ThreadLocalRandom.current().nextDouble(1, 1.5));
        if (!retries
            || channel.isShutdown()
            || delay == 0
            || delay >= deadline.timeRemaining(TimeUnit.NANOSECONDS)) {
          throw failure;
        }
        // gRPC's own wait between connection attempts grows to two minutes.
        channel.resetConnectBackoff();
        TimeUnit.NANOSECONDS.sleep(delay);
      }
    } catch (InterruptedException interruption) {
      throw LossdException.interrupted();
    }
  }
}
