package io.lossd;

import io.lossd.v1.PredictResponse;
import io.lossd.v1.Tensor;
import java.util.Arrays;
import java.util.List;
import java.util.function.Function;

/**
 * A model at new rows. Each array has an entry a row, or k in turn for a model of k quantiles.
 *
 * @param score the linear predictor
 * @param response the mean or the probability where the model has a link, and otherwise the score
 * @param confidence where the model's own value lies
 * @param prediction where a new observation lies
 */
public record Prediction(
    double[] score, double[] response, Interval confidence, Interval prediction) {
  /**
   * Both arrays are empty if the model has no such interval.
   *
   * @param lower each row's lower end
   * @param upper each row's upper end
   */
  public record Interval(double[] lower, double[] upper) {}

  static Prediction of(List<PredictResponse> runs) {
    Function<Function<PredictResponse, Tensor>, double[]> joined =
        pick ->
            runs.stream()
                .flatMapToDouble(run -> Arrays.stream(new Array(pick.apply(run)).toDoubles()))
                .toArray();
    return new Prediction(
        joined.apply(PredictResponse::getScore),
        joined.apply(PredictResponse::getResponse),
        new Interval(
            joined.apply(run -> run.getConfidence().getLower()),
            joined.apply(run -> run.getConfidence().getUpper())),
        new Interval(
            joined.apply(run -> run.getPrediction().getLower()),
            joined.apply(run -> run.getPrediction().getUpper())));
  }
}
