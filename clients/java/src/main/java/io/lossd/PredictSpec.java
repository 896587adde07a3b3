package io.lossd;

import io.lossd.v1.Model;
import io.lossd.v1.PredictRequest;
import java.util.function.Consumer;

/** Builds the request for a prediction: a model, and a table or features to apply it to. */
public final class PredictSpec {
  final PredictRequest.Builder request = PredictRequest.newBuilder();

  /** Sets the model, as a fit returned it. */
  public PredictSpec model(Model model) {
    request.setModel(model);
    return this;
  }

  /** Sets the columns, which are matched by name. */
  public PredictSpec table(Columns columns) {
    request.setTable(columns.table);
    return this;
  }

  /** Sets the rows of a model that has no formula. */
  public PredictSpec features(Array values) {
    request.setFeatures(values.tensor);
    return this;
  }

  /** Sets the offsets, if the fit had any. */
  public PredictSpec offset(Array values) {
    request.setOffset(values.tensor);
    return this;
  }

  /** Sets the inverse variances of the new observations. */
  public PredictSpec precision(Array values) {
    request.setPrecision(values.tensor);
    return this;
  }

  /** Asks, in place of rows, for the x at which a named curve has each of these responses. */
  public PredictSpec inverse(Array values) {
    request.setInverse(values.tensor);
    return this;
  }

  /** Changes any other setting, as in {@code options(own -> own.setLevel(0.9))}. */
  public PredictSpec options(Consumer<PredictRequest.Builder> change) {
    Messages.configure(request, change);
    return this;
  }
}
