package io.lossd;

import io.lossd.v1.Argument;
import io.lossd.v1.ListLossesResponse;
import io.lossd.v1.Loss;
import io.lossd.v1.LossDescription;
import io.lossd.v1.Term;
import java.util.List;
import java.util.stream.Collectors;

/**
 * What splitting needs to know of a loss, or of all the terms of a sum.
 *
 * @param classWeights the length of any class_positive_weight, which follows the last axes
 */
record Traits(String name, boolean isPointwise, boolean takesLabels, int classWeights) {
  static Traits of(Loss loss, ListLossesResponse catalogue) {
    var summed = loss.getWeightedSum().getTermsList().stream().map(Term::getLoss).toList();
    var terms = summed.isEmpty() ? List.of(loss) : summed;
    var descriptions = terms.stream().map(term -> describe(term, catalogue)).toList();
    return new Traits(
        descriptions.stream().map(LossDescription::getName).collect(Collectors.joining(" + ")),
        terms.stream().allMatch(term -> isPointwise(term, describe(term, catalogue).getArgument())),
        descriptions.stream().anyMatch(LossDescription::getBinaryLabels),
        terms.stream()
            .mapToInt(term -> term.getBinaryCrossEntropy().getClassPositiveWeightCount())
            .max()
            .orElse(0));
  }

  private static boolean isPointwise(Loss loss, Argument argument) {
    if (loss.hasExpression()) {
      var written = loss.getExpression();
      return written.getPredictionsCount() + written.getTargetsCount() == 0;
    }
    return argument != Argument.ARGUMENT_ROWS && argument != Argument.ARGUMENT_UNSPECIFIED;
  }

  private static LossDescription describe(Loss loss, ListLossesResponse catalogue) {
    return catalogue.getLossesList().stream()
        .filter(known -> known.getName().equalsIgnoreCase(loss.getKindCase().name()))
        .findAny()
        .orElse(LossDescription.getDefaultInstance());
  }
}
