package io.lossd;

import io.lossd.v1.Coefficient;
import io.lossd.v1.FitResponse;
import io.lossd.v1.Model;
import io.lossd.v1.Tensor;
import io.lossd.v1.Warning;
import java.util.List;

/**
 * A fitted model. Rows are counted from 0. Under diagnostics, {@link #fitted} and its like have an
 * entry for each row of the request, NaN where it was skipped. Otherwise they are empty.
 *
 * @param response the server's whole reply
 */
public record Fit(FitResponse response) {
  /** Returns the model, to predict with or to save. */
  public Model model() {
    return response.getModel();
  }

  /** Returns the intercept. */
  public double intercept() {
    return model().getIntercept();
  }

  /** Returns a coefficient for each feature. */
  public double[] coefficients() {
    return Array.doubles(model().getCoefficientsList());
  }

  /** Returns the intercept's standard error, if there is one, and then the coefficients'. */
  public double[] standardErrors() {
    return Array.doubles(response.getStandardErrorsList());
  }

  /** Returns the robust scale of the residuals. */
  public double scale() {
    return response.getScale();
  }

  /** Returns the rows that are too far from the fit to be chance. */
  public int[] outliers() {
    return Array.ints(response.getOutliersList());
  }

  /** Returns the rows that were dropped for a missing value. */
  public int[] skippedRows() {
    return Array.ints(response.getSkippedRowsList());
  }

  /** Returns the named coefficients, with intervals and p-values. */
  public List<Coefficient> summary() {
    return response.getSummaryList();
  }

  /** Returns what to know before acting on the fit. */
  public List<Warning> warnings() {
    return response.getWarningsList();
  }

  /** Returns the model's value at each row. */
  public double[] fitted() {
    return byRow(response.getFitted());
  }

  /** Returns each target minus its fitted value. */
  public double[] residuals() {
    return byRow(response.getResiduals());
  }

  /** Returns how much each row counted, from 0 to 1. */
  public double[] robustWeights() {
    return byRow(response.getRobustWeights());
  }

  /** Returns how many scales each row is from the fit. */
  public double[] outlierScores() {
    return byRow(response.getOutlierScores());
  }

  private double[] byRow(Tensor tensor) {
    double[] kept = new Array(tensor).toDoubles();
    int[] skipped = kept.length == 0 ? new int[0] : skippedRows();
    var all = new double[kept.length + skipped.length];
    for (int row = 0, passed = 0; row < all.length; row++) {
      boolean isSkipped = passed < skipped.length && skipped[passed] == row;
      all[row] = isSkipped ? Double.NaN : kept[row - passed];
      passed += isSkipped ? 1 : 0;
    }
    return all;
  }
}
