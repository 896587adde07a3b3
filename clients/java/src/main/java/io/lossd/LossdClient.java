package io.lossd;

import io.grpc.Channel;
import io.grpc.Deadline;
import io.grpc.MethodDescriptor;
import io.lossd.v1.EvaluateRequest;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.TimeUnit;

/**
 * Calls a lossd server with Java's own arrays. It is safe for concurrent use.
 *
 * <p>Calls are tried again while the server is overloaded or away, and large ones are cut to fit
 * its limit on messages. Interrupting a call's thread stops the server's work. Every failure is a
 * {@link LossdException}. In a batch, the fields and columns of {@code common} stand wherever an
 * item lacks them, and an item that is refused fails alone.
 */
public final class LossdClient implements AutoCloseable {
  /** How long to wait for the channel's threads, which fail if their class loader closes first. */
  private static final int CLOSING_SECONDS = 5;

  private final Connection connection;
  private final Duration timeout;

  LossdClient(Connection connection, Duration timeout) {
    this.connection = connection;
    this.timeout = timeout;
  }

  /** Starts describing a connection. */
  public static ClientBuilder builder() {
    return new ClientBuilder();
  }

  /** Returns a client on the same connection whose calls have another timeout. */
  public LossdClient withTimeout(Duration timeout) {
    return new LossdClient(connection, timeout);
  }

  /** Computes one loss. */
  public Evaluation evaluate(EvaluateSpec spec) {
    return new Evaluating(connection, deadline()).alone(spec.request.build());
  }

  /** Computes any number of independent losses. */
  public List<Result<Evaluation>> evaluateBatch(List<EvaluateSpec> items) {
    var requests = items.stream().map(item -> item.request.build()).toList();
    return new Evaluating(connection, deadline())
        .batch(EvaluateRequest.getDefaultInstance(), requests);
  }

  /** Fits one model, to any number of rows that the server's memory holds. */
  public Fit fit(FitSpec spec) {
    return new Fitting(connection, deadline()).alone(spec.request.build());
  }

  /** Fits a model to each item. */
  public List<Result<Fit>> fitBatch(FitSpec common, List<FitSpec> items) {
    var requests = items.stream().map(item -> item.request.build()).toList();
    return new Fitting(connection, deadline()).batch(common.request.build(), requests);
  }

  /** Applies a model to any number of rows. */
  public Prediction predict(PredictSpec spec) {
    return new Predicting(connection, deadline()).alone(spec.request.build());
  }

  /** Applies many models. */
  public List<Result<Prediction>> predictBatch(PredictSpec common, List<PredictSpec> items) {
    var requests = items.stream().map(item -> item.request.build()).toList();
    return new Predicting(connection, deadline()).batch(common.request.build(), requests);
  }

  /** Finds the trend, the seasons, the outliers and the level shifts of a series. */
  public Smoothed smooth(SmoothSpec spec) {
    return new Smoothing(connection, deadline()).alone(spec.request.build());
  }

  /** Smooths many series. */
  public List<Result<Smoothed>> smoothBatch(SmoothSpec common, List<SmoothSpec> items) {
    var requests = items.stream().map(item -> item.request.build()).toList();
    return new Smoothing(connection, deadline()).batch(common.request.build(), requests);
  }

  /** Calls any unary method with its generated messages, with the same retries and errors. */
  public <Q, R> R call(MethodDescriptor<Q, R> method, Q request) {
    return connection.unary(method, request, deadline());
  }

  /** Returns the channel, with its token, for the generated stubs. */
  public Channel channel() {
    return connection.channel;
  }

  /** Ends the connection, and any calls on it. */
  @Override
  public void close() {
    try {
      connection.channel.shutdownNow().awaitTermination(CLOSING_SECONDS, TimeUnit.SECONDS);
    } catch (InterruptedException interrupted) {
      Thread.currentThread().interrupt();
    }
  }

  private Deadline deadline() {
    return Deadline.after(TimeUnit.NANOSECONDS.convert(timeout), TimeUnit.NANOSECONDS);
  }
}
