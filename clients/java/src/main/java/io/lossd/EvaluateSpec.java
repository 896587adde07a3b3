package io.lossd;

import com.google.protobuf.Message;
import io.lossd.v1.EvaluateRequest;
import io.lossd.v1.Hessian;
import io.lossd.v1.Reduction;

/** Builds the request for a loss. It must fit the server's limit on messages. */
public final class EvaluateSpec {
  final EvaluateRequest.Builder request = EvaluateRequest.newBuilder();

  /** Starts one for a loss such as a {@link io.lossd.v1.Huber}. */
  public EvaluateSpec(Message loss) {
    Messages.choose(request.getLossBuilder(), "loss", loss);
  }

  /** Sets what derivatives are taken by. */
  public EvaluateSpec prediction(Array values) {
    request.setPrediction(values.tensor);
    return this;
  }

  /** Sets what the prediction is compared with. */
  public EvaluateSpec target(Array values) {
    request.setTarget(values.tensor);
    return this;
  }

  /** Sets each sample's weight. */
  public EvaluateSpec weight(Array values) {
    request.setWeight(values.tensor);
    return this;
  }

  /** Sets what the hessian is multiplied by, for a hessian-vector product. */
  public EvaluateSpec vector(Array values) {
    request.setVector(values.tensor);
    return this;
  }

  /** Sets an id for each sample. Each group is also reduced alone. */
  public EvaluateSpec group(Array values) {
    request.setGroup(values.tensor);
    return this;
  }

  /** Asks for the gradient. */
  public EvaluateSpec gradient() {
    request.setGradient(true);
    return this;
  }

  /** Asks for second derivatives in this form. */
  public EvaluateSpec hessian(Hessian form) {
    request.setHessian(form);
    return this;
  }

  /** Replaces the mean by another reduction. */
  public EvaluateSpec reduction(Reduction reduction) {
    request.setReduction(reduction);
    return this;
  }

  /** Drops samples with NaN, which are otherwise refused. */
  public EvaluateSpec skipMissing() {
    request.setSkipMissing(true);
    return this;
  }
}
