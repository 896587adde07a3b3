package io.lossd;

import io.grpc.Channel;
import io.grpc.Deadline;
import io.grpc.MethodDescriptor;
import java.time.Duration;
import java.util.concurrent.TimeUnit;

/**
 * Calls a lossd server with Java's own arrays. It is safe for concurrent use.
 *
 * <p>Calls are tried again while the server is overloaded or away. Large evaluations, fits,
 * predictions and batches are cut to fit its limit on messages. Interrupting a call's thread stops
 * the server's work. Every failure is a {@link LossdException}. In a batch, the fields and columns
 * of {@code common} stand wherever an item lacks them, and an item that is refused fails alone.
 */
public final class LossdClient extends Calls implements AutoCloseable {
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

  /** Calls any unary method with its generated messages, with the same retries and errors. */
  public <Q, R> R call(MethodDescriptor<Q, R> method, Q request) {
    return caller().unary(method, request);
  }

  /** Returns the channel, with its token, for the generated stubs. */
  public Channel channel() {
    return connection.channel;
  }

  /** Ends the connection, and any calls on it. */
  @Override
  public void close() {
    connection.close();
  }

  @Override
  Caller caller() {
    return new Caller(
        connection, Deadline.after(TimeUnit.NANOSECONDS.convert(timeout), TimeUnit.NANOSECONDS));
  }
}
