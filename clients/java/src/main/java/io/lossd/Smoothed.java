package io.lossd;

import io.lossd.v1.SmoothResponse;

/**
 * A series split into its parts. An array that does not apply is empty.
 *
 * @param reply the server's message, which has the rest, such as the noises and the states
 */
public record Smoothed(SmoothResponse reply) {
  /** Returns the series without its noise, gaps included. */
  public double[] fitted() {
    return new Array(reply.getFitted()).toDoubles();
  }

  /** Returns the level at each point. */
  public double[] trend() {
    return new Array(reply.getTrend()).toDoubles();
  }

  /** Returns the sum of the seasons at each point. */
  public double[] seasonal() {
    return new Array(reply.getSeasonal()).toDoubles();
  }

  /** Returns the places of the outliers. */
  public int[] outliers() {
    return Array.ints(reply.getOutliersList());
  }

  /** Returns each point's distance from what the others predict, in standard deviations. */
  public double[] outlierScores() {
    return new Array(reply.getOutlierScores()).toDoubles();
  }

  /** Returns the place of the first point after each lasting jump of the level. */
  public int[] shifts() {
    return Array.ints(reply.getShiftsList());
  }

  /** Returns a value for each point of the horizon. */
  public double[] forecast() {
    return new Array(reply.getForecast()).toDoubles();
  }

  /** Returns where new observations will lie. */
  public Prediction.Interval forecastInterval() {
    var ends = reply.getForecastInterval();
    return new Prediction.Interval(
        new Array(ends.getLower()).toDoubles(), new Array(ends.getUpper()).toDoubles());
  }
}
