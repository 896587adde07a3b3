package io.lossd;

import io.lossd.v1.EvaluateResponse;

/**
 * A loss and its derivatives. An array that was not asked for is empty.
 *
 * @param response the server's whole reply
 */
public record Evaluation(EvaluateResponse response) {
  /** Returns the reduced loss. */
  public double loss() {
    return response.getLoss();
  }

  /** Returns each sample's loss times its weight, under no reduction. */
  public Array losses() {
    return new Array(response.getLosses());
  }

  /** Returns the derivative of the loss by the prediction. */
  public Array gradient() {
    return new Array(response.getGradient());
  }

  /** Returns the second derivatives, in the form asked for. */
  public Array hessian() {
    return new Array(response.getHessian());
  }
}
