package io.lossd;

import io.grpc.Status;
import io.lossd.v1.EvaluateRequest;
import io.lossd.v1.EvaluateResponse;
import io.lossd.v1.GroupLoss;
import io.lossd.v1.Reduction;
import java.util.ArrayList;
import java.util.List;
import java.util.TreeMap;

/**
 * Makes one evaluation from those of its parts.
 *
 * <p>For a mean, each part's mean is weighed by its fraction of the total weight, since that cannot
 * overflow where the whole does not. Only under class weights can a part have a loss and no weight,
 * so then the parts are sums.
 */
record Reducer(boolean isMean, Reduction ofParts) {
  static Reducer of(EvaluateRequest request) {
    var asked = request.getReduction();
    boolean isMean = asked == Reduction.REDUCTION_UNSPECIFIED || asked == Reduction.REDUCTION_MEAN;
    boolean hasClassWeights = request.getLoss().getCrossEntropy().getClassWeightCount() > 0;
    return new Reducer(isMean, isMean && hasClassWeights ? Reduction.REDUCTION_SUM : asked);
  }

  /** Returns what the results of a part with this weight are multiplied by. */
  private double factor(double weight, double total) {
    if (!isMean) {
      return 1;
    }
    return total == 0 ? 0 : (ofParts == Reduction.REDUCTION_SUM ? 1 : weight) / total;
  }

  EvaluateResponse combine(List<EvaluateResponse> parts) {
    double total = parts.stream().mapToDouble(EvaluateResponse::getTotalWeight).sum();
    double loss = 0;
    var scaled = new ArrayList<EvaluateResponse>();
    for (var part : parts) {
      double factor = factor(part.getTotalWeight(), total);
      loss += factor * part.getLoss();
      scaled.add(
          factor == 1 ? part : Rows.withTensors(part, own -> new Array(own).times(factor).tensor));
    }
    if (!Double.isFinite(loss) || !Double.isFinite(total)) {
      throw LossdException.local(
          Status.Code.OUT_OF_RANGE,
          "prediction",
          "OVERFLOW",
          "gives losses or weights whose sum overflows float64");
    }
    return Rows.joined(scaled).toBuilder()
        .setLoss(loss)
        .setTotalWeight(total)
        .setSkipped(parts.stream().mapToLong(EvaluateResponse::getSkipped).sum())
        .clearGroups()
        .addAllGroups(
            groups(parts.stream().flatMap(part -> part.getGroupsList().stream()).toList()))
        .build();
  }

  /** Gives the groups the form that group_tensors asks for. */
  static EvaluateResponse withGroupTensors(EvaluateResponse reply) {
    var groups = reply.getGroupsList();
    return reply.toBuilder()
        .clearGroups()
        .setGroupIds(Array.of(groups.stream().mapToLong(GroupLoss::getId).toArray()).tensor)
        .setGroupLosses(Array.of(groups.stream().mapToDouble(GroupLoss::getLoss).toArray()).tensor)
        .setGroupWeights(
            Array.of(groups.stream().mapToDouble(GroupLoss::getTotalWeight).toArray()).tensor)
        .build();
  }

  private List<GroupLoss> groups(List<GroupLoss> parts) {
    var byId = new TreeMap<Long, GroupLoss.Builder>();
    for (var part : parts) {
      var group = byId.computeIfAbsent(part.getId(), id -> GroupLoss.newBuilder().setId(id));
      group.setTotalWeight(group.getTotalWeight() + part.getTotalWeight());
    }
    for (var part : parts) {
      var group = byId.get(part.getId());
      group.setLoss(
          group.getLoss() + part.getLoss() * factor(part.getTotalWeight(), group.getTotalWeight()));
    }
    return byId.values().stream().map(GroupLoss.Builder::build).toList();
  }
}
