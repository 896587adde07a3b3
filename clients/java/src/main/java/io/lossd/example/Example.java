package io.lossd.example;

import io.lossd.Array;
import io.lossd.Columns;
import io.lossd.FitSpec;
import io.lossd.LossdClient;
import java.time.Instant;
import java.util.Arrays;
import java.util.stream.IntStream;

/** Flags the anomalies in many series that follow a daily cycle. */
public final class Example {
  private Example() {}

  /** Runs against the server in the first argument, or the default one. */
  public static void main(String[] arguments) {
    var hours = new Instant[168];
    Arrays.setAll(hours, hour -> Instant.parse("2024-01-01T00:00:00Z").plusSeconds(3600L * hour));
    var common =
        new FitSpec().formula("y ~ t + fourier(t, 1, 2)").table(Columns.of("t", Array.of(hours)));
    var series =
        IntStream.range(0, 100).mapToObj(id -> new FitSpec().table(Columns.of("y", readings(id))));

    var builder = LossdClient.builder();
    try (var client = (arguments.length > 0 ? builder.address(arguments[0]) : builder).build()) {
      var fits = client.fitBatch(common, series.toList());
      for (int id = 0; id < fits.size(); id++) {
        for (int row : fits.get(id).get().outliers()) {
          System.out.printf("series %d: anomaly at %.16s%n", id, hours[row]);
        }
      }
    }
  }

  /** Makes up a week of hourly readings. The eighth series has a spike. */
  private static double[] readings(int id) {
    var y = new double[168];
    Arrays.setAll(y, hour -> 5 * Math.sin(hour * Math.PI / 12) + Math.sin(hour * hour + id));
    y[60] += id == 7 ? 20 : 0;
    return y;
  }
}
