package io.lossd;

import java.time.Duration;
import java.time.Instant;
import java.time.temporal.ChronoUnit;

/** Reads the times and periods of a reply, which are in days if the request had instants. */
public final class Days {
  private static final double SECONDS_A_DAY = 86_400;

  private Days() {}

  /** Returns the moment so many days after 1970, to the microsecond. */
  public static Instant toInstant(double days) {
    return Instant.EPOCH.plus(toDuration(days));
  }

  /** Returns the length of so many days, to the microsecond. */
  public static Duration toDuration(double days) {
    long whole = (long) days;
    long microseconds = Math.round((days - whole) * SECONDS_A_DAY * 1e6);
    return Duration.ofDays(whole).plus(microseconds, ChronoUnit.MICROS);
  }

  static double of(long seconds, int nanoseconds) {
    return (seconds + nanoseconds / 1e9) / SECONDS_A_DAY;
  }
}
