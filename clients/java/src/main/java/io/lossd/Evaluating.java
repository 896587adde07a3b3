package io.lossd;

import io.lossd.v1.EvaluateRequest;
import io.lossd.v1.EvaluateResponse;
import io.lossd.v1.Hessian;
import io.lossd.v1.ListLossesRequest;
import io.lossd.v1.LossServiceGrpc;
import java.util.function.IntFunction;

/** The messages of evaluations. */
final class Evaluating {
  private Evaluating() {}

  /** Makes a call for each run of samples that fits a message, and gives what one call would. */
  static EvaluateResponse evaluate(Caller caller, EvaluateRequest request) {
    var method = LossServiceGrpc.getEvaluateMethod();
    if (request.getPrediction().getData().isEmpty()
        || Math.max(Rows.of(request).bytes(), blockBytes(request, false)) <= Rows.CHUNK_BYTES) {
      return caller.unary(method, request);
    }
    var catalogue =
        caller.unary(LossServiceGrpc.getListLossesMethod(), ListLossesRequest.getDefaultInstance());
    var loss = Traits.of(request.getLoss(), catalogue);
    var whole = new Samples(request, loss);
    var reducer = Reducer.of(request);
    var settings =
        Rows.of(request).removeFrom(request).toBuilder()
            .setReduction(reducer.ofParts())
            .clearGroupTensors()
            .build();
    // A loss's own lists go in every message. Where they fill one, the runs stay in proportion.
    long room =
        Math.max(Rows.CHUNK_BYTES - settings.getSerializedSize(), settings.getSerializedSize() / 4);
    boolean isIndivisible = loss.classWeights() > width(request);
    long bytes =
        Math.max(whole.run(0, whole.count).bytes(), blockBytes(request, loss.isPointwise()));
    int most =
        (int)
            Math.max(
                1, isIndivisible ? whole.count : Math.min(whole.count, whole.count * room / bytes));

    IntFunction<EvaluateResponse> evaluatePart =
        part -> {
          int first = part * most;
          int length = Math.min(most, whole.count - first);
          var run = whole.run(first, length);
          try {
            return caller.unary(method, run.addTo(settings));
          } catch (LossdException failure) {
            if (failure.reason().equals("LIMIT_EXCEEDED")
                && failure.field().isEmpty()
                && (length == 1 || isIndivisible)) {
              String text =
                  "prediction cannot be split into parts of less than %s bytes, as %s needs"
                      + " that much at once. The server says: %s";
              throw failure.reworded(
                  "prediction", text.formatted(run.bytes(), loss.name(), failure.getMessage()));
            } else if (failure.reason().equals("SHAPE_MISMATCH") && length < whole.count) {
              String text = "%s (the request was split, and this part has %s of its %s rows)";
              failure.reworded(
                  failure.field(), text.formatted(failure.getMessage(), length, whole.count));
            }
            throw failure.renumber((field, index) -> whole.place(field, first, index));
          }
        };
    var replies = Parallel.inOrder((whole.count - 1) / most + 1, evaluatePart);
    if (loss.takesLabels() && replies.size() > 1) {
      Samples.refuseMixedLabels(request, loss);
    }
    var reply = whole.reshaped(reducer.combine(replies));
    return request.getGroupTensors() && request.hasGroup()
        ? Reducer.withGroupTensors(reply)
        : reply;
  }

  /** Returns about the size of the hessian's blocks, the one result that can dwarf its request. */
  private static long blockBytes(EvaluateRequest request, boolean isPointwise) {
    boolean hasBlocks = request.getHessian() == Hessian.HESSIAN_BLOCK && !isPointwise;
    return hasBlocks ? request.getPrediction().getData().size() * width(request) : 0;
  }

  private static long width(EvaluateRequest request) {
    return Samples.size(request.getPrediction().getShapeList())
        / request.getPrediction().getShape(0);
  }
}
