package io.lossd;

import io.lossd.v1.SmoothRequest;
import java.time.Duration;
import java.util.function.Consumer;

/** Builds the request to split a series into trend, seasons and noise. */
public final class SmoothSpec {
  final SmoothRequest.Builder request = SmoothRequest.newBuilder();

  /** Sets the values, with NaN in a gap. */
  public SmoothSpec series(Array values) {
    request.setSeries(values.tensor);
    return this;
  }

  /** Sets the rising times, which are otherwise 0, 1, 2 and so on. */
  public SmoothSpec time(Array values) {
    request.setTime(values.tensor);
    return this;
  }

  /** Adds a cycle of this length, in the unit of the times. For instants, that is days. */
  public SmoothSpec season(double period) {
    request.addSeasonsBuilder().setPeriod(period);
    return this;
  }

  /** Adds a cycle of this length, for times that are instants. */
  public SmoothSpec season(Duration period) {
    return season(Array.days(period.getSeconds(), period.getNano()));
  }

  /** Sets the number of points to forecast. */
  public SmoothSpec horizon(int points) {
    request.setHorizon(points);
    return this;
  }

  /** Changes any other setting, as in {@code options(own -> own.setCoverage(0.9))}. */
  public SmoothSpec options(Consumer<SmoothRequest.Builder> change) {
    Messages.configure(request, change);
    return this;
  }
}
