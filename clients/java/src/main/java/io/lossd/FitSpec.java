package io.lossd;

import com.google.protobuf.Message;
import io.lossd.v1.FitRequest;
import java.util.function.Consumer;

/** Builds the request for a fit: a formula and a table, or features and a target. */
public final class FitSpec {
  final FitRequest.Builder request = FitRequest.newBuilder();

  /** Sets the model in R's notation, such as {@code y ~ site * log(x)}. */
  public FitSpec formula(String formula) {
    request.setFormula(formula);
    return this;
  }

  /** Sets the columns that the formula names. */
  public FitSpec table(Columns columns) {
    request.setTable(columns.table);
    return this;
  }

  /** Sets the features: a row for each target. */
  public FitSpec features(Array values) {
    request.setFeatures(values.tensor);
    return this;
  }

  /** Sets what is to be explained. */
  public FitSpec target(Array values) {
    request.setTarget(values.tensor);
    return this;
  }

  /** Sets how many times each row counts. */
  public FitSpec weight(Array values) {
    request.setWeight(values.tensor);
    return this;
  }

  /** Sets each row's inverse variance. */
  public FitSpec precision(Array values) {
    request.setPrecision(values.tensor);
    return this;
  }

  /** Sets what is added to each row's score, with no coefficient. */
  public FitSpec offset(Array values) {
    request.setOffset(values.tensor);
    return this;
  }

  /** Sets the trials that a binomial target is the successes of. */
  public FitSpec trials(Array values) {
    request.setTrials(values.tensor);
    return this;
  }

  /** Sets an id for each row, for clustered standard errors. */
  public FitSpec cluster(Array values) {
    request.setCluster(values.tensor);
    return this;
  }

  /** Replaces MM by an estimator such as a {@link io.lossd.v1.QuantileEstimator}. */
  public FitSpec estimator(Message estimator) {
    Messages.choose(request, "estimator", estimator);
    return this;
  }

  /** Drops rows with a missing value, which are otherwise refused. */
  public FitSpec skipMissing() {
    request.setSkipMissing(true);
    return this;
  }

  /** Asks for the arrays of {@link Fit} that have an entry a row. */
  public FitSpec diagnostics() {
    request.setDiagnostics(true);
    return this;
  }

  /** Changes any other setting, as in {@code options(own -> own.setLevel(0.9))}. */
  public FitSpec options(Consumer<FitRequest.Builder> change) {
    Messages.configure(request, change);
    return this;
  }
}
